---
# An ordinary user with sudo.
ansible_user: admin
