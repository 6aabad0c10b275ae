---
# These settings go over ../shared/molecule.yml. The tests reboot the hosts themselves.
scenario:
  test_sequence: [destroy, create, check, converge, idempotence, verify, destroy]

verifier:
  directory: tests
  additional_files_or_dirs: []
