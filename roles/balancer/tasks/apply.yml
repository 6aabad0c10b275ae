---
- name: Install packages
  ansible.builtin.import_role:
    name: nftfarm.lb.packages
  vars:
    packages_missing: "{{ balancer_survey.packages }}"

- name: Apply the farms
  nftfarm.lb.balancer_step:
    step: apply
