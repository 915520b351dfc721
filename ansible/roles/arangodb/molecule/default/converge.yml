---
- name: Converge
  hosts: database
  gather_facts: false
  roles:
    - arangodb
