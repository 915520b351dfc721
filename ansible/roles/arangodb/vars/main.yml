---
_arangodb_is_ours: "{{ not khipumaq_existing_server | bool }}"
_arangodb_project: /etc/khipumaq/arangodb
_arangodb_container: khipumaq-arangodb-1
_arangodb_password_file: /etc/khipumaq/admin-password
_arangodb_record_file: /etc/khipumaq/server.json
_arangodb_restoring_file: /etc/khipumaq/restoring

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
_arangodb_alt_names: >-
  {{ _arangodb_names | select('match', _arangodb_ip_pattern) | map('regex_replace', '^', 'IP:') | list
     + _arangodb_names | reject('match', _arangodb_ip_pattern) | map('regex_replace', '^', 'DNS:') | list }}
_arangodb_has_other_ca: >-
  {{ _arangodb_is_ours and khipumaq_tls | bool and _arangodb_host.url != '' and _arangodb_host.ca_certificate != ''
     and ((_khipumaq_secrets ~ '/ca.key') is not file
          or (lookup('ansible.builtin.file', _khipumaq_secrets ~ '/ca.key') | community.crypto.openssl_privatekey_info).public_key
             != (_arangodb_host.ca_certificate | community.crypto.x509_certificate_info).public_key) }}
_arangodb_certificate: "{{ lookup('ansible.builtin.file', _khipumaq_secrets ~ '/server.pem') }}"
# Named for the certificate, so that Compose restarts the server when that changes.
_arangodb_tls_folder: "{{ _arangodb_project }}/tls-{{ (_arangodb_certificate | hash('sha256'))[:12] }}"

# For the modules. Check mode deploys nothing, so it asks the server that runs now, if there is one.
_arangodb_asks_old: "{{ ansible_check_mode and _arangodb_is_ours and (_arangodb_host.url != '' or not _arangodb_host.image) }}"
_arangodb_server:
  url: "{{ _arangodb_host.url if _arangodb_asks_old else _arangodb_url }}"
  ca_certificate: >-
    {{ _arangodb_host.ca_certificate if _arangodb_asks_old
       else _khipumaq_controller_ca and lookup('ansible.builtin.file', _khipumaq_controller_ca) }}
  database: "{{ khipumaq_database }}"
  user: "{{ arangodb_admin_user }}"
  password: "{{ _arangodb_password }}"

_arangodb_program: /opt/khipumaq/bin/khipumaq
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

_arangodb_logins: >-
  {%- set logins = [] -%}
  {%- macro add(name, given, person='', is_backup=false) -%}
  {%- set _ = logins.append({
        'name': name,
        'person': person,
        'is_backup': is_backup,
        'password': given or lookup('ansible.builtin.password', _khipumaq_secrets ~ '/logins/' ~ name, **_khipumaq_password_rule),
        'is_generated': not given and 'logins/' ~ name not in khipumaq_secret_files}) -%}
  {%- endmacro -%}
  {%- set _ = add(_khipumaq_login_prefix ~ 'backup', '', is_backup=true) -%}
  {%- for account in _khipumaq_accounts if account.is_present -%}
  {%- set user = hostvars[account.host].agent_users | selectattr('name', 'eq', account.name) | first -%}
  {%- set _ = add(account.login, user.password | default(''), account.person) -%}
  {%- endfor -%}
  {%- for each in _khipumaq_hostless -%}
  {%- set _ = add(each.login, khipumaq_ephemeral_logins[loop.index0].password | default(''), each.person) -%}
  {%- endfor -%}
  {{ logins }}
# Where each login is used, and what to say if the run does not bring it there.
_arangodb_holders: >-
  {%- set holders = [] -%}
  {%- for each in _khipumaq_accounts if each.is_present -%}
  {%- set _ = holders.append({'login': each.login, 'host': each.host,
        'advice': each.name ~ ' on ' ~ each.host ~ ' is shut out until a run reaches that machine.'}) -%}
  {%- endfor -%}
  {%- for each in _khipumaq_hostless -%}
  {%- set _ = holders.append({'login': each.login, 'host': inventory_hostname,
        'advice': 'Give ' ~ _khipumaq_secrets ~ '/join/' ~ each.login ~ '.ini to whatever uses that login.'}) -%}
  {%- endfor -%}
  {%- if backup_enabled | default(true) | bool -%}
  {%- set _ = holders.append({'login': _khipumaq_login_prefix ~ 'backup', 'host': inventory_hostname,
        'advice': 'The backups on ' ~ inventory_hostname ~ ' cannot report until a run has set them up.'}) -%}
  {%- endif -%}
  {{ holders }}

_arangodb_needs_docker_repository: >-
  {{ not arangodb_docker_packages and ansible_facts.distribution == 'Debian'
     and ansible_facts.distribution_major_version in ['11', '12'] }}
_arangodb_docker_packages: >-
  {{ arangodb_docker_packages
     or (['docker-ce', 'docker-compose-plugin'] if _arangodb_needs_docker_repository
         else ['docker.io', 'docker-cli', 'docker-compose'] if ansible_facts.distribution == 'Debian'
         else ['docker.io', 'docker-compose-v2']) }}
