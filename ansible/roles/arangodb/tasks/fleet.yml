---
# Collections that a restore makes after the logins were let in would be open to all of them.
- name: Check that no restore is unfinished
  ansible.builtin.assert:
    that: not _arangodb_host.is_restoring or ansible_check_mode
    fail_msg: >-
      A restore is under way or was cut short, so the database stays closed. Run restore.yml again.
      To make do with what it has loaded, see that it has ended and remove
      {{ _arangodb_restoring_file }} from the host.
    quiet: true
  tags: logins

- name: Look at the database, and check that the inventory's logins can be had
  arangodb_logins: &logins
    server: "{{ _arangodb_server }}"
    program: "{{ _arangodb_program }}"
    layout: "{{ _arangodb_layout }}"
    logins: "{{ _arangodb_logins }}"
    prefix: "{{ _khipumaq_login_prefix }}"
    may_revoke_all: "{{ arangodb_remove_all_logins }}"
    if_lost: "{{ '' if khipumaq_replace_secrets | bool else _khipumaq_lost_secrets }}"
  check_mode: true
  diff: false
  changed_when: false
  register: _arangodb_found
  tags: logins

- name: Check that a run for the logins alone has a database to work on
  ansible.builtin.assert:
    that: _khipumaq_bundle is defined or not _arangodb_found.must_migrate
    fail_msg: The database must be migrated first. Run the playbook without --tags.
    quiet: true
  tags: logins

- name: Agree on whose the records of schema 1 are
  ansible.builtin.include_tasks: migration.yml
  when: _arangodb_found.must_migrate

- name: Set the database up
  when: not ansible_check_mode
  vars:
    # A check holds until the server, its image or khipumaq changes.
    _arangodb_checked: "{{ _khipumaq_folder }}/checked-{{ ([_arangodb_url, arangodb_image] + _arangodb_layout) | join(' ') | hash('sha256') }}"
  block:
    # Not before now: until a migration, the backups report with the khipumaq that they have.
    - name: Install khipumaq for the administrator's commands
      ansible.builtin.command:
        argv: "{{ _khipumaq_install + ['--no-config'] }}"
      environment:
        UV_TOOL_DIR: /opt/khipumaq/tools
        UV_TOOL_BIN_DIR: "{{ _arangodb_program | dirname }}"
      register: _arangodb_installing
      changed_when: "'already installed' not in _arangodb_installing.stderr"

    - name: Prove that the server does what khipumaq needs
      ansible.builtin.command:
        argv: >-
          {{ [_arangodb_program, 'fleet', 'check'] + _arangodb_options + _arangodb_layout
             + (['--container', _arangodb_container] if _arangodb_is_ours else []) }}
        creates: "{{ _arangodb_checked }}"
      register: _arangodb_check

    - name: Remember that it passed  # noqa: no-handler
      ansible.builtin.copy:
        content: "{{ _arangodb_check.stdout }}\n"
        dest: "{{ _arangodb_checked }}"
        mode: "0644"
      diff: false
      when: _arangodb_check is changed

    - name: Create or migrate the schema, and give each login its rights
      ansible.builtin.command:
        argv: >-
          {{ [_arangodb_program, 'fleet', 'init', '--no-config'] + _arangodb_options + _arangodb_layout
             + (['--yes'] + _arangodb_migration.options if _arangodb_found.must_migrate else []) }}
        expand_argument_vars: false
      register: _arangodb_init
      changed_when: _arangodb_init.rc == 0 and (_arangodb_init.stdout | from_json).changed

- name: Hand the logins out
  tags: logins
  block:
    - name: Give each agent and the backup a login, and revoke those that have left the inventory
      arangodb_logins: *logins
      register: _arangodb_giving

    - name: Say what that changes  # noqa: no-handler
      ansible.builtin.debug:
        msg: "{{ _arangodb_giving.changes }}"
      when: _arangodb_giving is changed

    - name: Note who needs a new password, or the new CA
      ansible.builtin.set_fact:
        _arangodb_awaited: >-
          {{ _arangodb_holders if khipumaq_replace_secrets | bool and _arangodb_has_other_ca
             else _arangodb_holders | selectattr('login', 'in', _arangodb_giving.issued) | list }}

    - name: Keep the controller's files in step
      delegate_to: localhost
      vars:
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      block:
        - name: Forget the passwords of revoked logins, so that a namesake gets a new one
          ansible.builtin.file:
            path: "{{ _khipumaq_secrets }}/{{ item[0] % (item[1] | basename) }}"
            state: absent
          loop: "{{ ['logins/%s', 'join/%s.ini'] | product(_arangodb_giving.revoked) }}"

        - name: Write a join file for each login that has no host
          khipumaq_files:
            files:
              - { path: "{{ _khipumaq_secrets }}/join", mode: "0700" }
              - path: "{{ _khipumaq_secrets }}/join/{{ item }}.ini"
                content: "{{ lookup('ansible.builtin.template', 'join.ini.j2') }}"
                mode: "0600"
          loop: "{{ _khipumaq_hostless | map(attribute='login') }}"
          no_log: true
          diff: false
