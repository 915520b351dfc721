---
- name: Run the database
  hosts: database
  become: true
  gather_facts: false
  # No agent may be pointed at a server that failed its checks.
  any_errors_fatal: true
  roles:
    - arangodb

- name: Prepare the off-site host
  ansible.builtin.import_playbook: offsite.yml

- name: Back the database up
  hosts: database
  become: true
  gather_facts: false
  roles:
    - backup

- name: Join the agents' machines to the fleet
  hosts: agents
  become: true
  gather_facts: false
  roles:
    - agent
