---
galaxy_info:
  author: khipumaq
  namespace: khipumaq
  role_name: arangodb
  description: The fleet's ArangoDB server, its schema and its logins
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
dependencies:
  - khipumaq
