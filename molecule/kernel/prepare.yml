---
- name: Leave the balancer one bond whose cards have GRO, and one whose cards do not
  hosts: lb1
  gather_facts: false
  tasks:
    - name: Turn GRO off towards the clients
      ansible.builtin.raw: ethtool --offload bond0a gro off && ethtool --offload bond0b gro off
      changed_when: true
