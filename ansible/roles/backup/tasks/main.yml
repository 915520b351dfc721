---
- name: Stop the backups
  ansible.builtin.include_tasks: disable.yml
  when: not backup_enabled | bool
  tags: backup

- name: Take backups
  when: backup_enabled | bool
  tags: backup
  block:
    - name: Install restic and the program that runs it
      ansible.builtin.import_tasks: install.yml

    - name: Note that the backups have their login  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        _khipumaq_served: "{{ _khipumaq_served | default([]) + [_backup_login] }}"

    - name: Write the service and the timers
      khipumaq_files:
        files: >-
          {%- set files = [{'path': '/etc/systemd/system/khipumaq-backup@.service', 'mode': '0644',
                            'content': lookup('ansible.builtin.template', 'job.service.j2')}] -%}
          {%- for job in _backup_jobs -%}
          {%- set _ = files.append({'path': '/etc/systemd/system/' ~ job.unit ~ '.timer', 'mode': '0644',
                                    'content': lookup('ansible.builtin.template', 'job.timer.j2', template_vars={'item': job})}) -%}
          {%- endfor -%}
          {{ files }}
      register: _backup_units

    - name: Start the timers
      ansible.builtin.systemd_service:
        name: "{{ item }}.timer"
        daemon_reload: "{{ _backup_units is changed }}"
        state: "{{ 'restarted' if _backup_units is changed else 'started' }}"
        enabled: true
      loop: "{{ _backup_jobs | map(attribute='unit') if _backup_units is changed else _backup_host.stopped }}"
      when: not ansible_check_mode

    - name: Prove new settings with a backup and a drill
      ansible.builtin.command:
        argv: ["{{ _backup_program }}", prove]
      register: _backup_proof
      changed_when: "'proved before' not in _backup_proof.stdout"

    - name: Pass on its warnings
      ansible.builtin.debug:
        msg: "{{ _backup_proof.stderr_lines }}"
      when: _backup_proof.stderr | default('') is truthy

    - name: Say what a recovery takes
      ansible.builtin.debug:
        msg: >-
          Keep a copy of {{ 'backup_password' if backup_password else _backup_password_file }} away from
          the controller and the database host: without it nobody can read the backups. A recovery
          also needs the repository's address and a way to log in to it.
