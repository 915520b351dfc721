---
- name: Check that the backups' password is at hand
  ansible.builtin.assert:
    that: backup_password is truthy or _backup_password_file is file
    fail_msg: >-
      Nothing can be restored without the backups' password. Put your copy of it in
      {{ _backup_password_file }}, or set backup_password.
    quiet: true

- name: Install restic and the program that runs it
  ansible.builtin.import_tasks: install.yml

- name: Restore the snapshot
  ansible.builtin.command:
    argv: >-
      {{ [_backup_program, 'restore', '--snapshot=' ~ backup_restore_snapshot]
         + (['--overwrite'] if backup_restore_overwrite | bool else []) }}
  register: _backup_restoring
  changed_when: _backup_restoring.rc == 0

- name: Say what was restored
  ansible.builtin.debug:
    msg: "{{ _backup_restoring.stdout_lines }}"
  when: not ansible_check_mode
