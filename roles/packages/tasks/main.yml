---
- name: Install the missing packages
  ansible.builtin.apt:
    name: "{{ packages_missing }}"
    install_recommends: false
    update_cache: true
  when: packages_missing | length > 0 and not ansible_check_mode

# The apt module cannot run in check mode on a host that lacks python3-apt.
- name: Name the packages that a real run installs
  ansible.builtin.debug:
    msg: "{{ packages_missing }}"
  changed_when: true
  when: packages_missing | length > 0 and ansible_check_mode
