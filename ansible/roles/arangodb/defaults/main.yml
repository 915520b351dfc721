---
arangodb_address: "{{ khipumaq_host }}"
arangodb_image: arangodb:3.12.14
arangodb_image_archive: ""
arangodb_install_docker: false
arangodb_docker_packages: []
arangodb_admin_user: root
arangodb_admin_password: ""
arangodb_certificate_names: []
arangodb_certificate_days: 1825
arangodb_certificate_renew_days: 730
arangodb_memory: 3G
arangodb_memory_limit: 4G
arangodb_cores: 2
arangodb_open_files: 131072
arangodb_min_free_gb: 10
arangodb_shards: 0
arangodb_replication: 0
arangodb_remove_all_logins: false
arangodb_assign: {}
arangodb_migrate: false
