---
_agent_leaving: >-
  {{ (agent_users if agent_state == 'absent'
      else agent_users | selectattr('state', 'defined') | selectattr('state', 'eq', 'absent'))
     | map(attribute='name') }}
_agent_staying: "{{ agent_users | map(attribute='name') | reject('in', _agent_leaving) }}"
_agent_checked: "{{ _agent_checking.results | reject('failed') | map(attribute='_agent_name') }}"
_agent_failures: >-
  {{ [_agent_checking, _agent_removing, _agent_lingering | default({}), _agent_serving]
     | map(attribute='results', default=[]) | flatten | select('failed') }}
# Removing it takes the bundle's uv.
_agent_is_still_installed: "{{ not _agent_removing.results | map(attribute='is_removed', default=false) is all }}"
_agent_database_was_served: >-
  {{ groups['database'] | default([]) | map('extract', hostvars) | selectattr('_arangodb_giving', 'defined') | list | length > 0 }}
_agent_server:
  url: "{{ 'https' if khipumaq_tls | bool else 'http' }}://{{ '[%s]' % khipumaq_host if ':' in khipumaq_host else khipumaq_host }}:{{ khipumaq_port }}"
  ca_certificate: "{{ _khipumaq_controller_ca and lookup('ansible.builtin.file', _khipumaq_controller_ca, errors='ignore') or '' }}"
  database: "{{ khipumaq_database }}"

# The rest is about the user called _agent_name.
_agent_user: "{{ agent_users | selectattr('name', 'eq', _agent_name) | first }}"
_agent_uid: "{{ _khipumaq_found.accounts[_agent_name].uid }}"
_agent_home: "{{ _khipumaq_found.accounts[_agent_name].home }}"
_agent_login: "{{ _khipumaq_login_prefix }}{{ _agent_name }}@{{ inventory_hostname }}"
_agent_password_file: "{{ _khipumaq_secrets }}/logins/{{ _agent_login }}"
_agent_password: >-
  {{ _agent_user.password | default('') or khipumaq_secret_files.get('logins/' ~ _agent_login, '') | trim
     or (lookup('ansible.builtin.file', _agent_password_file) if _agent_password_file is file else '') }}
_agent_share: "{{ [_agent_user.share | default(agent_share)] | flatten | map('string') }}"
_agent_share_since: "{{ _agent_user.share_since | default(agent_share_since) | default('', true) | string }}"

# Section, name and value. An empty value removes the setting.
_agent_settings:
  # khipumaq adds these to the user's own lists, which a run must never shorten.
  - [sources, managed_exclude, "{{ _agent_user.exclude | default([]) | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
  - [sources, managed_local_only, "{{ _agent_user.local_only | default([]) | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
  - [sources, managed_share_since, "{{ _agent_share_since }}"]
  - [sources, managed_share, "{{ _agent_share | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
  # It goes with the extra, which the role installs or not.
  - [khipumaq, semantic, "{{ 'yes' if khipumaq_semantic | bool else '' }}"]
  - [database, tls, "{{ 'yes' if khipumaq_tls | bool else 'no' }}"]
  - [database, ca_file, "{{ _khipumaq_host_ca }}"]
  - [database, ca, ""]
  - [database, host, "{{ khipumaq_host }}"]
  - [database, port, "{{ khipumaq_port | string }}"]
  - [database, database, "{{ khipumaq_database }}"]
# One of these whose value is empty stays as the user has it.
_agent_optional_settings:
  - [khipumaq, person, "{{ _agent_user.person | default('', true) | string | trim }}"]
  - [database, silent_after, "{{ agent_silent_after | string }}"]
