---
# These settings go over ../shared/molecule.yml. Under emulation each further step costs most of a minute.
scenario:
  test_sequence: [destroy, create, prepare, converge, verify, destroy]

verifier:
  directory: tests
  additional_files_or_dirs: []
