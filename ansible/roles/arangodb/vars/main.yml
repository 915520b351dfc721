---
_arangodb_is_ours: "{{ not khipumaq_existing_server | bool }}"
_arangodb_project: /etc/khipumaq/arangodb
_arangodb_container: khipumaq-arangodb-1
_arangodb_password_file: /etc/khipumaq/admin-password
_arangodb_record_file: /etc/khipumaq/server.json

_arangodb_password: >-
  {{ arangodb_admin_password
     or lookup('ansible.builtin.password', _khipumaq_secrets ~ '/admin-password', **_khipumaq_password_rule) }}

# Where this host reaches the server.
_arangodb_local_host: >-
  {{ {'0.0.0.0': '127.0.0.1', '::': '::1'}.get(arangodb_address, arangodb_address)
     if _arangodb_is_ours else khipumaq_host }}
_arangodb_url: >-
  {{ 'https' if khipumaq_tls | bool else 'http' }}://{{
     '[%s]' % _arangodb_local_host if ':' in _arangodb_local_host else _arangodb_local_host }}:{{ khipumaq_port }}

_arangodb_tag_pattern: '^[\w./:-]+?:(\d+\.\d+\.\d+(?:\.\d+)?)(?:@sha256:\w+)?\Z'
_arangodb_version: "{{ arangodb_image | regex_findall(_arangodb_tag_pattern) | first | default('0') }}"
_arangodb_old_version: "{{ _arangodb_host.image | regex_findall(_arangodb_tag_pattern) | first | default('0') }}"
_arangodb_changes_image: "{{ _arangodb_is_ours and _arangodb_host.image not in ['', arangodb_image] }}"

_arangodb_names: "{{ ([khipumaq_host, _arangodb_local_host] + arangodb_certificate_names) | unique }}"
_arangodb_ip_pattern: '[0-9.]+\Z|.*:'
_arangodb_certificate: "{{ lookup('ansible.builtin.file', _khipumaq_secrets ~ '/server.pem') }}"
# Named for the certificate, so that Compose restarts the server when that changes.
_arangodb_tls_folder: "{{ _arangodb_project }}/tls-{{ (_arangodb_certificate | hash('sha256'))[:12] }}"

_arangodb_fleet: [/opt/khipumaq/bin/khipumaq, fleet]
_arangodb_options: >-
  {{ ['--json', '--url', _arangodb_url, '--database', khipumaq_database,
      '--admin-user', arangodb_admin_user, '--admin-password-file', _arangodb_password_file]
     + (['--ca-file', _khipumaq_host_ca] if _khipumaq_host_ca else []) }}
_arangodb_layout: >-
  {{ (['--shards', arangodb_shards | string] if arangodb_shards | int else [])
     + (['--replication', arangodb_replication | string] if arangodb_replication | int else []) }}
# root's own settings, if it has any, may be for another fleet.
_arangodb_environment:
  KHIPUMAQ_CONFIG: /etc/khipumaq/none.ini

# Each login's name, and its password if the inventory has one.
_arangodb_logins: >-
  {%- set logins = {_khipumaq_login_prefix ~ 'backup': ''} -%}
  {%- for host in groups['agents'] | default([]) if hostvars[host].agent_state | default('present') != 'absent' -%}
  {%- for user in hostvars[host].agent_users | default([]) if user.state | default('present') != 'absent' -%}
  {%- set _ = logins.update({_khipumaq_login_prefix ~ user.name ~ '@' ~ host: user.password | default('')}) -%}
  {%- endfor -%}
  {%- endfor -%}
  {{ logins }}

_arangodb_needs_docker_repository: >-
  {{ not arangodb_docker_packages and ansible_facts.distribution == 'Debian'
     and ansible_facts.distribution_major_version in ['11', '12'] }}
_arangodb_docker_packages: >-
  {{ arangodb_docker_packages
     or (['docker-ce', 'docker-compose-plugin'] if _arangodb_needs_docker_repository
         else ['docker.io', 'docker-cli', 'docker-compose'] if ansible_facts.distribution == 'Debian'
         else ['docker.io', 'docker-compose-v2']) }}
