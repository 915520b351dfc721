---
- name: Check the host and the settings
  ansible.builtin.import_tasks: preflight.yml
  tags: logins

- name: Ask which bundle it needs
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: look

- name: Bring khipumaq
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: bundle

- name: Install Docker
  ansible.builtin.include_tasks: docker.yml
  when: arangodb_install_docker | bool and not (_arangodb_host.docker_runs and _arangodb_host.compose)

- name: Make or renew the certificates
  ansible.builtin.import_tasks: certificates.yml
  when: _arangodb_is_ours and khipumaq_tls | bool

- name: Trust the CA
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: ca

- name: Load the image
  ansible.builtin.include_tasks: image.yml
  when: arangodb_image_archive is truthy and _arangodb_host.image != arangodb_image and not ansible_check_mode

- name: Dump the database before the image changes
  ansible.builtin.include_tasks: dump.yml
  when: _arangodb_changes_image

- name: Deploy docker-compose.yml
  ansible.builtin.import_tasks: compose.yml
  when: _arangodb_is_ours

- name: Prove that only the password lets anyone in
  arangodb_access_info:
    server: "{{ _arangodb_server }}"
  when: not ansible_check_mode

- name: Keep the administrator's password for the backups
  khipumaq_files:
    files:
      - { path: /etc/khipumaq, mode: "0755" }
      - { path: "{{ _arangodb_password_file }}", content: "{{ _arangodb_password }}", mode: "0600" }
  no_log: true
  diff: false

- name: Record what runs here, and put khipumaq on the PATH unless the host has its own
  khipumaq_files:
    files:
      - { path: "{{ _arangodb_record_file }}", content: "{{ _arangodb_record | to_nice_json }}\n", mode: "0644" }
      - { path: /usr/local/bin/khipumaq, link: "{{ _arangodb_program }}", force: false }
  vars:
    _arangodb_record:
      url: "{{ _arangodb_url }}"
      ca_file: "{{ _khipumaq_host_ca }}"
      database: "{{ khipumaq_database }}"
      user: "{{ arangodb_admin_user }}"
      password_file: "{{ _arangodb_password_file }}"
      image: "{{ arangodb_image }}"
      container: "{{ _arangodb_container if _arangodb_is_ours else '' }}"
