---
- name: Make the project's folder
  ansible.builtin.file:
    path: "{{ _arangodb_tls_folder if khipumaq_tls | bool else _arangodb_project }}"
    state: directory
    mode: "0700"

- name: Copy the server's certificate and key
  ansible.builtin.copy:
    content: |
      {{ _arangodb_certificate }}
      {{ lookup('ansible.builtin.file', _khipumaq_secrets ~ '/server.key') }}
    dest: "{{ _arangodb_tls_folder }}/server.pem"
    mode: "0600"
  when: khipumaq_tls | bool
  no_log: true
  diff: false

- name: Copy docker-compose.yml
  ansible.builtin.copy:
    src: docker-compose.yml
    dest: "{{ _arangodb_project }}/docker-compose.yml"
    mode: "0644"

- name: Write its settings
  ansible.builtin.template:
    src: env.j2
    dest: "{{ _arangodb_project }}/.env"
    mode: "0600"
  no_log: true
  diff: false

# At boot Docker may come up before WireGuard or DHCP has, and would then not try the server again.
- name: Let it start before its address exists
  ansible.builtin.copy:
    content: |
      # Written by khipumaq's playbook.
      net.{{ 'ipv6' if ':' in arangodb_address else 'ipv4' }}.ip_nonlocal_bind = 1
    dest: /etc/sysctl.d/60-khipumaq.conf
    mode: "0644"
  when: arangodb_address not in ['127.0.0.1', '::1', '0.0.0.0', '::']

- name: Start the server
  community.docker.docker_compose_v2:
    project_src: "{{ _arangodb_project }}"
    pull: "{{ 'never' if arangodb_image_archive else 'missing' }}"
    wait: true
    wait_timeout: 600
  when: not ansible_check_mode
