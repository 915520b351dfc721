---
# What fails for one user is kept for the end, so that the others are served.
- name: Ask for the users' accounts
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: look
  tags: logins

- name: Check the users
  ansible.builtin.assert:
    that:
      - _agent_name in _khipumaq_found.accounts
      - >-
        ([_agent_user.person | default('')] + _agent_user.exclude | default([]) + _agent_user.local_only | default([]) + _agent_share)
        | select('search', '["\r\n]| [#;]') | list | length == 0
      - _agent_share_since is match('(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01]))?\Z')
      - _agent_share_since == '' or (_agent_share_since | to_datetime('%Y-%m-%d')).year > 0
    fail_msg: >-
      {{ 'There is no such account on this host. Make it, or give the user `state: absent`.'
         if _agent_name not in _khipumaq_found.accounts else
         'Correct agent_users. `person`, `exclude`, `local_only` and `share` cannot hold a line break, a
         double quote, or a # or ; after a space, and `share_since` is a day such as 2026-03-01.' }}
    quiet: true
  loop: "{{ _agent_staying }}"
  loop_control: &each_user
    loop_var: _agent_name
  register: _agent_checking
  ignore_errors: true
  tags: logins

- name: Remove khipumaq for the users who leave
  khipumaq_account:
    state: absent
    home: "{{ _agent_home if _agent_name in _khipumaq_found.accounts else '' }}"
    server: "{{ _agent_server }}"
    login: "{{ _agent_login }}"
    password: "{{ _agent_password }}"
    is_revoked: "{{ _agent_database_was_served }}"
  become: true
  become_user: "{{ _agent_name if _agent_name in _khipumaq_found.accounts else 'root' }}"
  loop: "{{ _agent_leaving }}"
  loop_control: *each_user
  register: _agent_removing
  ignore_errors: true
  tags: logins

- name: Bring khipumaq
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: bundle
  when: _agent_staying | length > 0

- name: Trust the CA
  ansible.builtin.import_role:
    name: khipumaq
    tasks_from: ca
  when: _agent_staying | length > 0
  tags: logins

- name: Let the timers run while their users are logged out
  ansible.builtin.shell:
    cmd: |
      set -e
      user={{ _agent_name | quote }}
      [ -e "/var/lib/systemd/linger/$user" ] || { loginctl enable-linger "$user"; echo lingers; }
      systemctl start user@{{ _agent_uid | int }}.service
  loop: "{{ _agent_checked | intersect(_khipumaq_found.accounts | dict2items | selectattr('value.must_linger') | map(attribute='key')) }}"
  loop_control: *each_user
  register: _agent_lingering
  changed_when: "'lingers' in _agent_lingering.stdout | default('')"
  ignore_errors: true

- name: Set khipumaq up for each user, and prove it
  khipumaq_account:
    home: "{{ _agent_home }}"
    server: "{{ _agent_server }}"
    login: "{{ _agent_login }}"
    password: "{{ _agent_password }}"
    settings: "{{ _agent_settings + _agent_optional_settings | selectattr(2) | list }}"
    install: "{{ _khipumaq_install if _khipumaq_bundle is defined else [] }}"
    wiring: >-
      {{ ['--coordinate' if agent_coordinate | bool else '--no-coordinate']
         + (['--every=' ~ agent_sweep_interval] if agent_sweep_interval else []) }}
  become: true
  become_user: "{{ _agent_name }}"
  loop: "{{ _agent_checked }}"
  loop_control: *each_user
  register: _agent_serving
  ignore_errors: true
  tags: logins

- name: Clear the host once no user is left
  when: _agent_staying | length == 0 and 'database' not in group_names and not _agent_is_still_installed
  block:
    - name: Ask whose uvx this is
      ansible.builtin.stat:
        path: /usr/local/bin/uvx
        get_checksum: false
      register: _agent_uvx

    - name: Remove the bundle and the CA
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: [/usr/local/bin/uvx, /opt/khipumaq, /etc/khipumaq/ca.pem]
      when: item != '/usr/local/bin/uvx' or _agent_uvx.stat.lnk_target | default('') is match('/opt/khipumaq/')

- name: Say how it went
  tags: logins
  block:
    - name: Note whose settings have their login  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        _khipumaq_served: >-
          {{ _khipumaq_served | default([]) + _agent_serving.results | map(attribute='served', default='') | select | list }}

    - name: Report for each user
      ansible.builtin.debug:
        msg: "{{ item.report }}"
      loop: "{{ _agent_serving.results | selectattr('report', 'defined') }}"
      loop_control:
        label: "{{ item['_agent_name'] }}"

    - name: Check that every user was served
      ansible.builtin.assert:
        that: _agent_failures | length == 0
        fail_msg: >-
          {% for each in _agent_failures %}{{ each['_agent_name'] }}: {{ each.stderr | default('') or each.msg }}
          {% endfor %}The other users of this host were served.
        quiet: true
