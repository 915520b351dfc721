---
- name: Make room for the backups
  hosts: offsite
  become: true
  gather_facts: false
  tasks:
    - name: Make an SFTP account
      ansible.builtin.import_role:
        name: backup
        tasks_from: offsite
