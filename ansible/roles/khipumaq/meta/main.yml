---
galaxy_info:
  author: khipumaq
  namespace: khipumaq
  role_name: khipumaq
  description: What the other roles share, and the program itself
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: macOS
dependencies: []
