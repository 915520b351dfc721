---
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check that it has a database host
      ansible.builtin.assert:
        that: groups['database'] | default([]) | length > 0
        fail_msg: The inventory has no host in the group `database`. Copy examples/fleet.yml to inventory.yml and fill it in.
        quiet: true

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
  # With the controller in the play, a backup that fails does not keep the agents from being served.
  hosts: database:localhost
  become: true
  gather_facts: false
  tasks:
    - name: Set the backups up
      ansible.builtin.include_role:
        name: backup
      when: "'database' in group_names"

- name: Join the agents' machines to the fleet
  hosts: agents
  become: true
  gather_facts: false
  roles:
    - agent
