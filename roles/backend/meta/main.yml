---
galaxy_info:
  author: The nftfarm maintainers
  description: Prepare a host for the farms that it is a backend of
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
