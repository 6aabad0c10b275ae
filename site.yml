---
- name: Set up the farms
  ansible.builtin.import_playbook: nftfarm.lb.site
