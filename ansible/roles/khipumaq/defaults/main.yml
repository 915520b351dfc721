---
khipumaq_port: 8529
khipumaq_database: khipumaq
khipumaq_tls: true
khipumaq_existing_server: false
khipumaq_ca_file: ""
khipumaq_python: ""
khipumaq_semantic: false
khipumaq_ephemeral_logins: []
khipumaq_secrets_dir: "{{ inventory_dir }}/.secrets"
khipumaq_secret_files: {}
khipumaq_replace_secrets: false
khipumaq_source_dir: ""
khipumaq_cache_dir: ~/.cache/khipumaq-ansible
