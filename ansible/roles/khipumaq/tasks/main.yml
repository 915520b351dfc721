---
- name: Prepare for any part of a run
  tags: always
  block:
    - name: Check the fleet's settings
      ansible.builtin.assert:
        that:
          - khipumaq_host is match('[A-Za-z0-9_.:-]+\Z') and khipumaq_host.count(':') != 1
          - khipumaq_port | int in range(1, 65536)
          - khipumaq_database is match('[A-Za-z][A-Za-z0-9_-]{0,63}\Z')
          - groups['database'] | default([]) | length < 2
          - khipumaq_existing_server | bool or not khipumaq_ca_file
        fail_msg: >-
          Correct the inventory. khipumaq_host is a bare name or address, khipumaq_port a port, and
          khipumaq_database a letter followed by letters, digits, _ or -. The group `database` has one
          host, and khipumaq_ca_file goes with khipumaq_existing_server.
        quiet: true

    - name: Check the logins that have no host
      ansible.builtin.assert:
        that:
          - khipumaq_ephemeral_logins | map(attribute='name') | map('string') | reject('match', '(?!backup\Z)[A-Za-z0-9_.-]{1,64}\Z') | list == []
          - _khipumaq_hostless | map(attribute='login') | unique | length == _khipumaq_hostless | length
          - _khipumaq_hostless | map(attribute='person') | select('search', '\A\Z|["\r\n]| [#;]') | list == []
        fail_msg: >-
          Correct khipumaq_ephemeral_logins. Each needs a `name` of its own, made of letters, digits,
          `_`, `.` and `-`, and not `backup`. Its `person` cannot be empty, or hold a line break, a
          double quote, or a # or ; after a space.
        quiet: true
      when: khipumaq_ephemeral_logins | length > 0

    # One name on two hosts may well be two people, as `ubuntu` often is.
    - name: Check that it is clear whose each account is  # noqa: run-once[task]
      ansible.builtin.assert:
        that: _khipumaq_present | length < 2 or _khipumaq_unnamed | length == 0
        fail_msg: >-
          The inventory has several accounts, and does not say whose these are:
          {% for each in _khipumaq_unnamed %}{{ each.name }} on {{ each.host }}{{ '.' if loop.last else ', ' }}{% endfor %}
          Add `person: NAME` to each in agent_users. Accounts with the same person read each other's
          sessions, and others read only what is shared.
        quiet: true
      run_once: true
      vars:
        _khipumaq_present: "{{ _khipumaq_accounts | selectattr('is_present') }}"
        _khipumaq_unnamed: "{{ _khipumaq_present | rejectattr('person') }}"

    - name: Prepare the controller's folder of secrets
      khipumaq_secrets_folder:
        folder: "{{ khipumaq_secrets_dir }}"
        former: "{{ _khipumaq_beside ~ 'secrets' if khipumaq_secrets_dir == _khipumaq_beside ~ '.secrets' else '' }}"
        files: "{{ khipumaq_secret_files }}"
        logins: "{{ _khipumaq_logins }}"
      vars:
        _khipumaq_beside: "{{ inventory_dir | default('', true) }}/"
      register: _khipumaq_secrets_folder
