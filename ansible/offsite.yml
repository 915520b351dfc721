---
- name: Make room for the backups
  # Ansible ends a run when all the hosts of a play have failed. With the controller in it, never.
  hosts: offsite:localhost
  become: true
  gather_facts: false
  tasks:
    - name: Make an SFTP account
      ansible.builtin.include_role:
        name: backup
        tasks_from: offsite
        apply:
          tags: backup
      when: "'offsite' in group_names"
      tags: backup
