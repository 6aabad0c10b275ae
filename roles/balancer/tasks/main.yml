---
- name: Validate the farms  # noqa: run-once[task]
  nftfarm.lb.plan:
    step: refresh
  run_once: true

- name: Check the balancer
  ansible.builtin.import_tasks: preflight.yml

- name: Set the balancer up
  ansible.builtin.import_tasks: apply.yml
