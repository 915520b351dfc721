---
- name: Check that the database host has made a login for {{ _agent_name }}
  ansible.builtin.assert:
    that: _agent_user.password | default('') is truthy or _agent_password_file is file or ansible_check_mode
    fail_msg: >-
      There is no {{ _agent_password_file }}. Run the playbook for the database host too, or for a
      local run copy that file from the controller.
    quiet: true

- name: Let the timer run while logged out, for {{ _agent_name }}
  when: ansible_facts.service_mgr == 'systemd'
  block:
    - name: Turn lingering on
      ansible.builtin.command:
        argv: [loginctl, enable-linger, "{{ _agent_name }}"]
        creates: /var/lib/systemd/linger/{{ _agent_name }}

    - name: Wait for the user's systemd
      ansible.builtin.systemd_service:
        name: user@{{ _agent_uid }}.service
        state: started

- name: Act as {{ _agent_name }}
  become: true
  become_user: "{{ _agent_name }}"
  environment: "{{ _agent_environment }}"
  block:
    - name: Make the folder for the settings, and the one that Ansible would warn about
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        mode: "0700"
      loop: ["{{ _agent_config | dirname }}", "{{ _agent_home }}/.ansible/tmp"]

    # One by one, so that the user's own settings and comments stay.
    - name: Write the settings
      community.general.ini_file:
        path: "{{ _agent_config }}"
        section: "{{ item[0] }}"
        option: "{{ item[1] }}"
        value: "{{ item[2] or omit }}"
        state: "{{ 'present' if item[2] else 'absent' }}"
        modify_inactive_option: false
        follow: true
        mode: "0600"
      loop: >-
        {{ _agent_list_settings + _agent_share_settings + _agent_semantic_settings
           + _agent_own_settings | selectattr(2) | list + _agent_database_settings }}
      loop_control:
        label: "{{ item[1] }} = {{ item[2] }}"
      # The password would be among the lines around a change.
      diff: false

    - name: Write the password
      community.general.ini_file:
        path: "{{ _agent_config }}"
        section: database
        option: user_password
        value: >-
          {{ (_agent_user.password | default('') or lookup('ansible.builtin.file', _agent_password_file, errors='ignore') or 'unset')
             | replace('%', '%%') }}
        modify_inactive_option: false
        follow: true
        mode: "0600"
      no_log: true
      diff: false

    - name: Run the programs
      when: not ansible_check_mode
      module_defaults:
        ansible.builtin.command:
          chdir: /
      block:
        - name: Install the wheel with uv
          ansible.builtin.command:
            argv: "{{ _khipumaq_install }}"
          register: _agent_installing
          changed_when: "'already installed' not in _agent_installing.stderr"

        - name: Wire the clients and the timer
          ansible.builtin.command:
            argv: >-
              {{ [_agent_program, 'install', '--json', '--coordinate' if agent_coordinate | bool else '--no-coordinate']
                 + (['--every=' ~ agent_sweep_interval] if agent_sweep_interval else []) }}
          register: _agent_wiring
          changed_when: _agent_wiring.rc == 0 and (_agent_wiring.stdout | from_json).changed

        - name: Sweep
          ansible.builtin.command:
            argv: ["{{ _agent_program }}", sweep, --json]
          register: _agent_sweep
          changed_when: >-
            _agent_sweep.rc == 0
            and (_agent_sweep.stdout | from_json).episodes + (_agent_sweep.stdout | from_json).fleet.sent > 0

        # As after a restore, when the timer ran with a login or a CA that had been replaced.
        - name: Clear a failure of the timer that this sweep has made good  # noqa: command-instead-of-module
          ansible.builtin.shell:
            cmd: systemctl --user is-failed khipumaq-sweep.service && systemctl --user reset-failed khipumaq-sweep.service
          environment:
            XDG_RUNTIME_DIR: /run/user/{{ _agent_uid }}
          register: _agent_clearing
          changed_when: _agent_clearing.rc == 0
          failed_when: false

        - name: Prove it with doctor
          ansible.builtin.command:
            argv: ["{{ _agent_program }}", doctor, --json]
          register: _agent_doctor
          changed_when: false
          failed_when: _agent_doctor.stdout is not match('{')

        - name: Report for {{ _agent_name }}
          ansible.builtin.assert:
            that: _agent_doctor.rc == 0
            fail_msg: "{{ _agent_findings | map('to_json') }}"
            success_msg: >-
              {{ (_agent_wired.notices + [_agent_wired.cron] | select | list + _agent_findings | map(attribute='detail') | list)
                 or 'All is well.' }}
          vars:
            _agent_wired: "{{ _agent_wiring.stdout | from_json }}"
            _agent_findings: "{{ (_agent_doctor.stdout | from_json).checks | rejectattr('status', 'eq', 'ok') }}"
