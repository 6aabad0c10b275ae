---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        cmd: >-
          {{ ansible_playbook_python | quote }} -m lab down {{ lookup('env', 'LAB_NAME') }}
      changed_when: true
