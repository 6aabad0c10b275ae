---
# The default scenario has the check mode and the reboot.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

verifier:
  directory: tests
  additional_files_or_dirs: []
