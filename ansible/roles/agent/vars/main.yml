---
_agent_leaving: >-
  {{ (agent_users if agent_state == 'absent'
      else agent_users | selectattr('state', 'defined') | selectattr('state', 'eq', 'absent'))
     | map(attribute='name') }}
_agent_staying: "{{ agent_users | map(attribute='name') | reject('in', _agent_leaving) }}"

# The rest is about the user called _agent_name.
_agent_user: "{{ agent_users | selectattr('name', 'eq', _agent_name) | first }}"
_agent_uid: "{{ ansible_facts.getent_passwd[_agent_name][1] }}"
_agent_home: "{{ ansible_facts.getent_passwd[_agent_name][4] }}"
_agent_program: "{{ _agent_home }}/.local/bin/khipumaq"
_agent_config: "{{ _agent_home }}/.config/khipumaq/db-config.ini"
_agent_login: "{{ _khipumaq_login_prefix }}{{ _agent_name }}@{{ inventory_hostname }}"
_agent_password_file: "{{ _khipumaq_secrets }}/logins/{{ _agent_login }}"
_agent_share: "{{ [_agent_user.share | default(agent_share)] | flatten | map('string') }}"
_agent_share_since: "{{ _agent_user.share_since | default(agent_share_since) | default('', true) | string }}"
_agent_environment:
  PATH: "{{ _agent_home }}/.local/bin:/usr/local/bin:/usr/bin:/bin"

# Section, name and value. What keeps sessions out comes first, in case a sweep starts meanwhile.
# khipumaq adds these two to the user's own lists, which a run must never shorten.
_agent_list_settings:
  - [sources, managed_exclude, "{{ _agent_user.exclude | default([]) | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
  - [sources, managed_local_only, "{{ _agent_user.local_only | default([]) | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
# Likewise. The day is written before the projects, and taken away after them.
_agent_since_setting: [sources, managed_share_since, "{{ _agent_share_since }}"]
_agent_share_setting: [sources, managed_share, "{{ _agent_share | map('regex_replace', '^(.+)$', '\"\\1\"') | join(', ') }}"]
_agent_share_settings: >-
  {{ [_agent_since_setting, _agent_share_setting] if _agent_share_since else [_agent_share_setting, _agent_since_setting] }}
# It goes with the extra, which the role installs or not.
_agent_semantic_settings:
  - [khipumaq, semantic, "{{ 'yes' if khipumaq_semantic | bool else '' }}"]
# One of these whose value is empty stays as the user has it.
_agent_own_settings:
  - [khipumaq, person, "{{ _agent_user.person | default('') }}"]
  - [database, silent_after, "{{ agent_silent_after }}"]
_agent_database_settings:
  - [database, tls, "{{ 'yes' if khipumaq_tls | bool else 'no' }}"]
  - [database, ca_file, "{{ _khipumaq_host_ca }}"]
  - [database, host, "{{ khipumaq_host }}"]
  - [database, port, "{{ khipumaq_port | string }}"]
  - [database, database, "{{ khipumaq_database }}"]
  - [database, user_name, "{{ _agent_login }}"]
