---
- name: Copy docker-compose.yml
  khipumaq_files:
    files:
      - { path: "{{ _arangodb_project }}", mode: "0700" }
      - path: "{{ _arangodb_project }}/docker-compose.yml"
        content: "{{ lookup('ansible.builtin.file', 'docker-compose.yml', rstrip=false) }}"
        mode: "0644"

- name: Copy the server's certificate and key
  khipumaq_files:
    files:
      - { path: "{{ _arangodb_tls_folder }}", mode: "0700" }
      - path: "{{ _arangodb_tls_folder }}/server.pem"
        content: |
          {{ _arangodb_certificate }}
          {{ lookup('ansible.builtin.file', _khipumaq_secrets ~ '/server.key') }}
        mode: "0600"
  when: khipumaq_tls | bool
  no_log: true
  diff: false

- name: Write its settings
  khipumaq_files:
    files:
      - path: "{{ _arangodb_project }}/.env"
        content: "{{ lookup('ansible.builtin.template', 'env.j2') }}"
        mode: "0600"
  no_log: true
  diff: false

# At boot Docker may come up before WireGuard or DHCP has, and would then not try the server again.
- name: Let it start before its address exists
  khipumaq_files:
    files:
      - path: /etc/sysctl.d/60-khipumaq.conf
        content: |
          # Written by khipumaq's playbook.
          net.{{ 'ipv6' if ':' in arangodb_address else 'ipv4' }}.ip_nonlocal_bind = 1
        mode: "0644"
  when: arangodb_address not in ['127.0.0.1', '::1', '0.0.0.0', '::']

- name: Start the server
  community.docker.docker_compose_v2:
    project_src: "{{ _arangodb_project }}"
    pull: "{{ 'never' if arangodb_image_archive else 'missing' }}"
    wait: true
    wait_timeout: 600
  when: not ansible_check_mode
