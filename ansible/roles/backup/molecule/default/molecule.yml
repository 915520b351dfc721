---
# Run it in tests/rig/run, from the role's folder: molecule test
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/..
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
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
