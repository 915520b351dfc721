---
# What the roles are told in every test. Their defaults suit a larger host with a registry in reach.
all:
  vars:
    rig_scratch: "{{ lookup('ansible.builtin.env', 'RIG_SCRATCH') or lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    khipumaq_cache_dir: "{{ rig_scratch }}/bundles"
    arangodb_image: "{{ lookup('ansible.builtin.env', 'RIG_ARANGO_IMAGE') }}"
    arangodb_image_archive: /rig/arangodb.tar
    arangodb_install_docker: true
    arangodb_docker_packages: [docker.io]
    arangodb_cores: 1
    arangodb_open_files: 16384
    arangodb_min_free_gb: 1
    # So that no timer takes a backup in the middle of a test.
    backup_schedule: 2099-01-01 03:00
    backup_verify_schedule: 2099-01-01 05:00
