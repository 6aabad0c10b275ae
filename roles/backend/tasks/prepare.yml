---
- name: Survey the network
  nftfarm.lb.backend_step:
    step: survey
  register: backend_survey

- name: Install packages
  ansible.builtin.include_role:
    name: nftfarm.lb.packages
  vars:
    packages_missing: "{{ backend_survey.packages }}"
  when: backend_survey.packages | length > 0

- name: Add what the farms need
  nftfarm.lb.backend_step:
    step: prepare
