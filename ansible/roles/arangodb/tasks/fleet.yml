---
- name: Administer the database
  environment: "{{ _arangodb_environment }}"
  vars:
    # A check holds until the server, its image or khipumaq changes.
    _arangodb_checked: "{{ _khipumaq_folder }}/checked-{{ ([_arangodb_url, arangodb_image] + _arangodb_layout) | join(' ') | hash('sha256') }}"
  block:
    - name: Create or migrate the schema
      ansible.builtin.command:
        argv: "{{ _arangodb_fleet + ['init', '--no-config'] + _arangodb_options + _arangodb_layout }}"
      register: _arangodb_init
      changed_when: _arangodb_init.rc == 0 and (_arangodb_init.stdout | from_json).changed

    - name: Prove that the server does what khipumaq needs
      ansible.builtin.command:
        argv: >-
          {{ _arangodb_fleet + ['check'] + _arangodb_options + _arangodb_layout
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

    - name: Give each agent and the backup a login
      ansible.builtin.command:
        argv: "{{ _arangodb_fleet + ['add-user', item, '--password-file', '-'] + _arangodb_options }}"
        stdin: >-
          {{ _arangodb_logins[item]
             or lookup('ansible.builtin.password', _khipumaq_secrets ~ '/logins/' ~ item, **_khipumaq_password_rule) }}
      loop: "{{ _arangodb_logins | list }}"
      register: _arangodb_adding
      changed_when: _arangodb_adding.rc == 0 and (_arangodb_adding.stdout | from_json).changed
      failed_when: false
      no_log: true

    - name: Say which logins could not be made
      ansible.builtin.fail:
        msg: "{{ dict(_arangodb_refused | map(attribute='item') | zip(_arangodb_refused | map(attribute='stderr'))) }}"
      vars:
        _arangodb_refused: "{{ _arangodb_adding.results | selectattr('rc', 'ne', 0) }}"
      when: _arangodb_refused | length > 0

    - name: List the logins that khipumaq has made
      ansible.builtin.uri:
        url: "{{ _arangodb_url }}/_db/_system/_api/cursor"
        method: POST
        body_format: json
        body:
          query: FOR a IN kq_agents FILTER a.record.database == @database RETURN a.record.user
          bindVars:
            database: "{{ khipumaq_database }}"
          batchSize: 100000
        status_code: 201
        url_username: "{{ arangodb_admin_user }}"
        url_password: "{{ _arangodb_password }}"
        force_basic_auth: true
        ca_path: "{{ _khipumaq_host_ca or omit }}"
        use_proxy: false
      register: _arangodb_made
      no_log: true

    - name: Remove the logins that have left the inventory
      vars:
        _arangodb_departed: >-
          {{ _arangodb_made.json.result | select('match', _khipumaq_login_prefix) | difference(_arangodb_logins | list) }}
      block:
        - name: Check that this is not a slip
          ansible.builtin.assert:
            that: _arangodb_logins | length > 1 or _arangodb_departed | length < 2 or arangodb_remove_all_logins | bool
            fail_msg: >-
              This would shut every machine out: {{ _arangodb_departed | join(', ') }}. Check the group
              `agents`, and set agent_state for a host in the inventory, not with -e. If it is meant,
              set arangodb_remove_all_logins to true.
            quiet: true

        - name: Remove them from the server
          ansible.builtin.command:
            argv: "{{ _arangodb_fleet + ['remove-user', item] + _arangodb_options }}"
          loop: "{{ _arangodb_departed }}"
          register: _arangodb_removing
          changed_when: _arangodb_removing.rc == 0 and (_arangodb_removing.stdout | from_json).changed

        - name: Forget their passwords, so that a namesake gets a new one
          ansible.builtin.file:
            path: "{{ _khipumaq_secrets }}/logins/{{ item | basename }}"
            state: absent
          loop: "{{ _arangodb_departed }}"
          delegate_to: localhost
          vars:
            ansible_become: false
