---
galaxy_info:
  author: khipumaq
  namespace: khipumaq
  role_name: backup
  description: Nightly encrypted backups of the fleet's database, and their restore
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
dependencies:
  - khipumaq
