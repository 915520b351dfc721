---
_backup_folder: /etc/khipumaq/backup
_backup_program: /usr/local/sbin/khipumaq-backup
_backup_modules: /usr/local/lib/khipumaq-backup/khipumaq_backup
_backup_password_file: "{{ _khipumaq_secrets }}/backup-password"
_backup_password: >-
  {{ backup_password or lookup('ansible.builtin.password', _backup_password_file, **_khipumaq_password_rule) }}
_backup_key_file: "{{ _khipumaq_secrets }}/backup-ssh-key"
_backup_host_key_file: "{{ _khipumaq_secrets }}/offsite-host-key.pub"

_backup_account: khipumaq-backup
_backup_offsite: "{{ groups['offsite'] | default([]) | first | default('') }}"
_backup_offsite_address: "{{ backup_offsite_address or hostvars[_backup_offsite].ansible_host | default(_backup_offsite) }}"
_backup_repository: >-
  {{ backup_repository or (_backup_offsite and 'sftp://%s@%s:%s/repository' % (
       _backup_account,
       '[%s]' % _backup_offsite_address if ':' in _backup_offsite_address else _backup_offsite_address,
       backup_offsite_port | int or hostvars[_backup_offsite].ansible_port | default(22))) }}
_backup_uses_sftp: "{{ _backup_repository is match('sftp:') }}"
_backup_generates_key: "{{ _backup_uses_sftp and not backup_sftp_private_key }}"
_backup_key: "{{ backup_sftp_private_key | trim or (lookup('ansible.builtin.file', _backup_key_file) if _backup_key_file is file else '') }}"
_backup_host_key: >-
  {{ backup_sftp_host_key
     or (not backup_repository and lookup('ansible.builtin.file', _backup_host_key_file, errors='ignore')) or '' }}

# It reports each result to the fleet.
_backup_login: "{{ _khipumaq_login_prefix }}backup"
_backup_settings:
  repository: "{{ _backup_repository }}"
  environment: "{{ backup_environment }}"
  sftp_host_key: "{{ _backup_host_key }}"
  login: "{{ _backup_login }}"
  login_password: "{{ lookup('ansible.builtin.password', _khipumaq_secrets ~ '/logins/' ~ _backup_login, **_khipumaq_password_rule) }}"
  prune: "{{ backup_prune | bool }}"
  keep:
    daily: "{{ backup_keep_daily | int }}"
    weekly: "{{ backup_keep_weekly | int }}"
    monthly: "{{ backup_keep_monthly | int }}"
  due:
    backup: "{{ backup_overdue_after }}"
    verify: "{{ backup_verify_overdue_after }}"
  drill_memory: "{{ backup_drill_memory }}"
  failure_command: "{{ backup_failure_command | map('string') }}"
  ping_url: "{{ backup_ping_url }}"

_backup_jobs:
  - unit: khipumaq-backup
    command: backup
    description: Dump khipumaq's database and send it off site
    schedule: "{{ backup_schedule }}"
  - unit: khipumaq-backup-verify
    command: verify
    description: Check khipumaq's backups and restore the newest as a drill
    schedule: "{{ backup_verify_schedule }}"
