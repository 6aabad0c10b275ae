---
- name: Survey the network
  nftfarm.lb.balancer_step:
    step: survey
  register: balancer_survey

- name: Check the farms against the network  # noqa: run-once[task]
  nftfarm.lb.plan:
    step: confirm
  run_once: true
  register: balancer_confirmed
