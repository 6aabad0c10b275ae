---
# ansible-playbook playbooks/migrate.yml -e src=FILE -e dest=DIRECTORY
- name: Convert the configuration of keepalived, IPVS or nftlb into an inventory
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Convert the file
      nftfarm.lb.migrate:
        src: "{{ src | default('') }}"
        dest: "{{ dest | default('') }}"
        balancers: "{{ balancers | default([]) }}"
        config_id: "{{ config_id | default(omit) }}"
        force: "{{ force | default(false) }}"
      register: nftfarm_migration

    - name: Show the result
      ansible.builtin.debug:
        msg: "{{ nftfarm_migration.summary }}"
