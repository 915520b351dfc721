---
- name: Set the fleet up
  ansible.builtin.import_playbook: ../site.yml
