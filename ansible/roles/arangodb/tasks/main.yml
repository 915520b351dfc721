---
- name: Run the server
  ansible.builtin.import_tasks: server.yml
  tags: upgrade

- name: Prepare it for the fleet
  ansible.builtin.import_tasks: fleet.yml
  environment: "{{ _arangodb_environment }}"
  tags: upgrade
