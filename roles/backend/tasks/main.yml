---
- name: Validate the farms  # noqa: run-once[task]
  nftfarm.lb.plan:
    step: refresh
  run_once: true

- name: Prepare the backend
  ansible.builtin.import_tasks: prepare.yml

- name: Drop what no farm needs
  nftfarm.lb.backend_step:
    step: settle
