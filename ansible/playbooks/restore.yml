---
- name: Rebuild the database
  ansible.builtin.import_playbook: ../restore.yml
