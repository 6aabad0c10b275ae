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

- name: Make it known to its peers in other batches of the play
  nftfarm.lb.balancer_step:
    step: inform
  delegate_to: "{{ item }}"
  loop: "{{ balancer_survey.peers_in_other_batches | default([]) }}"
  ignore_unreachable: true

# While the others still run their daemons, and this one its rules. It goes even if none of them is ready.
- name: Hand the traffic to the balancers that stay
  ansible.builtin.command: /usr/local/sbin/nftfarm standby
  register: balancer_standby
  changed_when: balancer_standby.rc == 0
  failed_when: false
  when: balancer_survey.is_leaving

- name: Apply the farms
  nftfarm.lb.balancer_step:
    step: apply
