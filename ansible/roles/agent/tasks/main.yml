---
- name: Look at the host
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", service_mgr]

- name: List its accounts
  ansible.builtin.getent:
    database: passwd

- name: Check the users
  ansible.builtin.assert:
    that:
      - _agent_name in ansible_facts.getent_passwd
      - >-
        ([_agent_user.person | default('')] + _agent_user.exclude | default([]) + _agent_user.local_only | default([]) + _agent_share)
        | select('search', '["\r\n]| [#;]') | list | length == 0
      - _agent_share_since is match('(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01]))?\Z')
      - _agent_share_since == '' or (_agent_share_since | to_datetime('%Y-%m-%d')).year > 0
    fail_msg: >-
      {{ _agent_name }} must have an account on this host. Its `person`, `exclude`, `local_only` and
      `share` cannot hold a line break, a double quote, or a # or ; after a space, and its
      `share_since` is a day such as 2026-03-01. Correct agent_users.
    quiet: true
  loop: "{{ _agent_staying }}"
  loop_control:
    loop_var: _agent_name

- name: Remove khipumaq for the users who leave
  ansible.builtin.include_tasks: absent.yml
  loop: "{{ _agent_leaving | select('in', ansible_facts.getent_passwd) }}"
  loop_control:
    loop_var: _agent_name

- name: Install khipumaq
  when: _agent_staying | length > 0
  block:
    - name: Bring it
      ansible.builtin.import_role:
        name: khipumaq
        tasks_from: bundle

    - name: Trust the CA
      ansible.builtin.import_role:
        name: khipumaq
        tasks_from: ca

    - name: Provide uvx, unless the host has its own
      ansible.builtin.command:
        argv: [ln, --symbolic, /opt/khipumaq/current/bin/uvx, /usr/local/bin/uvx]
        creates: /usr/local/bin/uvx

    - name: Set it up for each user
      ansible.builtin.include_tasks: present.yml
      loop: "{{ _agent_staying }}"
      loop_control:
        loop_var: _agent_name

- name: Clear the host once no user is left
  when: _agent_staying | length == 0 and 'database' not in group_names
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
