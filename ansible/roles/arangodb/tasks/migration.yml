---
- name: Make the list with a passing copy of this khipumaq, since the host's may be the old one
  check_mode: false
  diff: false
  block:
    # /tmp may not let programs run.
    - name: Make a folder for the copy
      ansible.builtin.tempfile:
        path: /opt
        prefix: khipumaq-
        state: directory
      register: _arangodb_copy
      changed_when: false

    - name: Unpack the bundle there
      ansible.builtin.unarchive:
        src: "{{ _khipumaq_bundle.archive }}"
        dest: "{{ _arangodb_copy.path }}"
      changed_when: false

    - name: Install the copy
      ansible.builtin.command:
        argv:
          - "{{ _arangodb_copy.path }}/bin/uv"
          - tool
          - install
          - --offline
          - --no-cache
          - --no-config
          - --no-index
          - --python={{ _khipumaq_found.python }}
          - --find-links={{ _arangodb_copy.path }}/wheels
          - "{{ _arangodb_copy.path }}/wheels/{{ _khipumaq_bundle.wheel }}"
      environment:
        UV_TOOL_DIR: "{{ _arangodb_copy.path }}/tools"
        UV_TOOL_BIN_DIR: "{{ _arangodb_copy.path }}/bin"
      changed_when: false

    - name: Match the records to the inventory
      arangodb_migration_info:
        server: "{{ _arangodb_server }}"
        program: "{{ _arangodb_copy.path }}/bin/khipumaq"
        accounts: "{{ _khipumaq_accounts }}"
        owners: "{{ _arangodb_found.owners }}"
        revoked: "{{ _arangodb_found.revoked }}"
        assign: "{{ arangodb_assign }}"
      register: _arangodb_migration
  always:
    - name: Remove the copy
      ansible.builtin.file:
        path: "{{ _arangodb_copy.path }}"
        state: absent
      changed_when: false
      when: _arangodb_copy.path is defined

- name: Show who is to be given what
  ansible.builtin.debug:
    msg: "{{ _arangodb_migration.lines }}"
  changed_when: ansible_check_mode

- name: Get the operator's word
  when: not (ansible_check_mode or arangodb_migrate | bool)
  block:
    - name: Ask
      ansible.builtin.pause:
        prompt: Give these records and logins to these people? It cannot be undone. Type yes
      register: _arangodb_answer

    - name: Stop without it
      ansible.builtin.assert:
        that: _arangodb_answer.user_input | trim | lower in ['y', 'yes']
        fail_msg: >-
          The database was left as it is. Correct the list with each user's `person` and with
          arangodb_assign, and run site.yml again. To agree without a terminal, add
          `-e arangodb_migrate=true`.
        quiet: true

# A change of the image has just been given one.
- name: Dump the database before it is migrated
  ansible.builtin.include_tasks: dump.yml
  when: _arangodb_is_ours and _arangodb_host.image == arangodb_image and not ansible_check_mode
