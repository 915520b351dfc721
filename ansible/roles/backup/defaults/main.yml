---
backup_enabled: true
backup_repository: ""
backup_password: ""
backup_environment: {}
backup_sftp_host_key: ""
backup_sftp_private_key: ""
backup_offsite_address: ""
backup_offsite_port: 0
backup_schedule: "03:00"
backup_overdue_after: 36h
backup_verify_schedule: Sun 05:00
backup_verify_overdue_after: 9d
backup_prune: true
backup_keep_daily: 14
backup_keep_weekly: 8
backup_keep_monthly: 120
backup_drill_memory: 2G
backup_failure_command: []
backup_ping_url: ""
backup_restore_snapshot: latest
backup_restore_overwrite: false
