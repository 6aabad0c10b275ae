---
# These settings go over ../shared/molecule.yml. The tests run the playbook again themselves.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

verifier:
  directory: tests
  additional_files_or_dirs: []
