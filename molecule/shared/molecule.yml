---
# A scenario links to this file or overrides parts of it, and brings its own lab.yml, inventory/ and tests/.
prerun: false

ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    PYTHONPATH: ${MOLECULE_PROJECT_DIRECTORY}
    LAB_NAME: ${NFTFARM_LAB:-molecule}-${MOLECULE_SCENARIO_NAME}
    # As in Lab.environment, which cannot be asked before the lab exists.
    ANSIBLE_SSH_EXECUTABLE: /var/lib/nftfarm-lab/${NFTFARM_LAB:-molecule}-${MOLECULE_SCENARIO_NAME}/ssh/ssh
    ANSIBLE_SSH_TRANSFER_METHOD: piped
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    side_effect: ../shared/reboot.yml
    destroy: ../shared/destroy.yml

scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  check_sequence: [destroy, create, check, destroy]
  destroy_sequence: [destroy]
  test_sequence: [destroy, create, check, converge, idempotence, side_effect, verify, destroy]

verifier:
  name: testinfra
  # The shared tests sort first, so they meet the hosts straight after the reboot.
  directory: ../shared
  additional_files_or_dirs:
    - ${MOLECULE_SCENARIO_DIRECTORY}/tests/test_*.py
