---
- name: Install packages
  ansible.builtin.include_role:
    name: nftfarm.lb.packages
  vars:
    packages_missing: "{{ balancer_survey.packages }}"
  when: balancer_survey.packages | length > 0

- name: Survey a new balancer again
  nftfarm.lb.balancer_step:
    step: introduce
  when: balancer_survey.is_new

- name: Apply the farms
  nftfarm.lb.balancer_step:
    step: apply
