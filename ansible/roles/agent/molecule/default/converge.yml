---
- name: Converge
  hosts: agents
  gather_facts: false
  roles:
    - agent
