---
# Run `molecule test` in the role's folder. tests/rig/README.md says what that needs.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/..
    RIG_ARANGO_IMAGE: ${RIG_ARANGO_IMAGE:-arangodb-standin:3.12.14}
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/../../../tests/rig/inventory.yml
  playbooks:
    create: ../../../../../tests/rig/create.yml
    destroy: ../../../../../tests/rig/destroy.yml
verifier:
  name: testinfra
  options:
    ansible-inventory: ${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
    config-file: ${MOLECULE_PROJECT_DIRECTORY}/../../../tests/ansible/pytest.ini
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
