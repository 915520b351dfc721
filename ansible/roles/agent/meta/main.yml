---
galaxy_info:
  author: khipumaq
  namespace: khipumaq
  role_name: agent
  description: Joins a machine's users to the fleet
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: macOS
dependencies:
  - khipumaq
