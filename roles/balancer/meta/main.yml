---
galaxy_info:
  author: The nftfarm maintainers
  description: Make a host serve the inventory's farms
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
