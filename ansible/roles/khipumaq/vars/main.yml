---
# Without it a module's arguments, secrets included, are written to a temporary file, and becoming
# an ordinary user needs the acl package.
ansible_pipelining: true  # noqa: var-naming[no-role-prefix]

_khipumaq_checkout: "{{ (role_path ~ '/../../..') | realpath }}"
_khipumaq_secrets: "{{ _khipumaq_secrets_folder.path }}"
_khipumaq_password_rule:
  length: 40
  chars: [ascii_letters, digits]
# The playbook removes no login but those whose names start with this.
_khipumaq_login_prefix: ansible-
# Every user of every agent's machine.
_khipumaq_accounts: >-
  {%- set accounts = [] -%}
  {%- for host in groups['agents'] | default([]) -%}
  {%- for user in hostvars[host].agent_users | default([]) -%}
  {%- set _ = accounts.append({
        'name': user.name,
        'host': host,
        'login': _khipumaq_login_prefix ~ user.name ~ '@' ~ host,
        'person': user.person | default('', true) | string | trim,
        'is_present': 'absent' not in [hostvars[host].agent_state | default(''), user.state | default('')]}) -%}
  {%- endfor -%}
  {%- endfor -%}
  {{ accounts }}
_khipumaq_hostless: >-
  {%- set logins = [] -%}
  {%- for each in khipumaq_ephemeral_logins -%}
  {%- set _ = logins.append({'login': _khipumaq_login_prefix ~ each.name, 'person': each.person | string | trim}) -%}
  {%- endfor -%}
  {{ logins }}
_khipumaq_logins: >-
  {{ (_khipumaq_accounts | selectattr('is_present') | list + _khipumaq_hostless) | map(attribute='login') | list
     + [_khipumaq_login_prefix ~ 'backup'] }}
# How each refusal to replace a secret ends.
_khipumaq_lost_secrets: >-
  Bring the fleet's secrets to {{ _khipumaq_secrets }}, or have Vault supply them in
  khipumaq_secret_files. If they are lost, add `-e khipumaq_replace_secrets=true`, which shuts each
  machine out until a run has reached it.

_khipumaq_controller_ca: >-
  {{ '' if not khipumaq_tls | bool
     else khipumaq_ca_file if khipumaq_existing_server | bool
     else _khipumaq_secrets ~ '/ca.pem' }}
_khipumaq_host_ca: "{{ '/etc/khipumaq/ca.pem' if _khipumaq_controller_ca else '' }}"

_khipumaq_folder: /opt/khipumaq/bundles/{{ _khipumaq_bundle.name }}
# Wheels are named by path and not through --find-links: `uvx khipumaq` passes over an installed
# tool whose index options are not its own, and would fetch khipumaq 0.1 from PyPI.
_khipumaq_install:
  - /opt/khipumaq/current/bin/uv
  - tool
  - install
  - --offline
  - --no-cache
  - --python={{ _khipumaq_found.python }}
  - --with-requirements={{ _khipumaq_folder }}/requirements.txt
  - "{{ _khipumaq_folder }}/wheels/{{ _khipumaq_bundle.wheel }}"
