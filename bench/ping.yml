---
- name: Do the least that a playbook can
  hosts: all
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
