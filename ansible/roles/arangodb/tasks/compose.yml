---
- name: Copy docker-compose.yml, and let the server start before its address exists
  khipumaq_files:
    files: "{{ _arangodb_files[:-1] if arangodb_address in ['127.0.0.1', '::1', '0.0.0.0', '::'] else _arangodb_files }}"
  vars:
    _arangodb_files:
      - { path: "{{ _arangodb_project }}", mode: "0700" }
      - path: "{{ _arangodb_project }}/docker-compose.yml"
        content: "{{ lookup('ansible.builtin.file', 'docker-compose.yml', rstrip=false) }}"
        mode: "0644"
      # At boot Docker may come up before WireGuard or DHCP has, and would then not try the server again.
      - path: /etc/sysctl.d/60-khipumaq.conf
        content: |
          # Written by khipumaq's playbook.
          net.{{ 'ipv6' if ':' in arangodb_address else 'ipv4' }}.ip_nonlocal_bind = 1
        mode: "0644"

- name: Write its settings, certificate and key
  khipumaq_files:
    files: "{{ (_arangodb_tls_files if khipumaq_tls | bool else []) + [_arangodb_env_file] }}"
  vars:
    _arangodb_tls_files:
      - { path: "{{ _arangodb_tls_folder }}", mode: "0700" }
      - path: "{{ _arangodb_tls_folder }}/server.pem"
        content: |
          {{ _arangodb_certificate }}
          {{ lookup('ansible.builtin.file', _khipumaq_secrets ~ '/server.key') }}
        mode: "0600"
    _arangodb_env_file:
      path: "{{ _arangodb_project }}/.env"
      content: "{{ lookup('ansible.builtin.template', 'env.j2') }}"
      mode: "0600"
  no_log: true
  diff: false

- name: Start the server
  community.docker.docker_compose_v2:
    project_src: "{{ _arangodb_project }}"
    pull: "{{ 'never' if arangodb_image_archive else 'missing' }}"
    wait: true
    wait_timeout: 600
  when: not ansible_check_mode
