---
# No login can enter the restored database until site.yml has given each its rights.
- name: Start a server
  hosts: database
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Run it
      ansible.builtin.import_role:
        name: arangodb
        tasks_from: server

- name: Prepare the off-site host
  ansible.builtin.import_playbook: offsite.yml
  vars:
    # The key may be lost with the controller. A host that is running has refused a stranger by now.
    khipumaq_replace_secrets: true

- name: Rebuild the database from the off-site repository
  hosts: database
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Load the snapshot
      ansible.builtin.import_role:
        name: backup
        tasks_from: restore

- name: Bring back the logins and the backups, and have the agents send what the snapshot lacks
  ansible.builtin.import_playbook: site.yml
