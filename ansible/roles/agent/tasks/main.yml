---
- name: Serve the host's users
  ansible.builtin.import_tasks: users.yml
  tags: upgrade
