---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Build the lab
      ansible.builtin.command:
        cmd: >-
          {{ ansible_playbook_python | quote }} -m lab up {{ lookup('env', 'LAB_NAME') }}
          {{ (lookup('env', 'MOLECULE_SCENARIO_DIRECTORY') ~ '/lab.yml') | quote }}
      changed_when: true
