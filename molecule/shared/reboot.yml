---
- name: Reboot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Restart the balancers and the backends
      ansible.builtin.command:
        cmd: >-
          {{ ansible_playbook_python | quote }} -m lab reboot {{ lookup('env', 'LAB_NAME') }}
          {{ groups.all | join(' ') }}
      changed_when: true
