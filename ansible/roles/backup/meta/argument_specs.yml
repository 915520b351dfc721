---
argument_specs:
  main:
    short_description: Nightly encrypted backups of the fleet's database, and their restore
    options: &options
      backup_enabled:
        description: False stops the timers, and keeps the repository and the settings.
        type: bool
        default: true
      backup_repository:
        description: Any restic repository. Empty uses the first host of the group `offsite`.
        type: str
        default: ''
        no_log: true
      backup_password:
        description: The password that encrypts the backups. Empty generates one.
        type: str
        default: ''
        no_log: true
      backup_environment:
        description: Variables for restic, such as `AWS_ACCESS_KEY_ID`.
        type: dict
        default: {}
        no_log: true
      backup_sftp_host_key:
        description: The only host key to accept from an `sftp:` repository, as in `ssh-ed25519 AAAA...`.
        type: str
        default: ''
      backup_sftp_private_key:
        description: The text of an SSH key for an `sftp:` repository. Empty generates one.
        type: str
        default: ''
        no_log: true
      backup_offsite_address:
        description: Where the database host reaches the `offsite` host. Empty is its `ansible_host`.
        type: str
        default: ''
      backup_offsite_port:
        description: That host's SSH port. 0 is its `ansible_port`, or 22.
        type: int
        default: 0
      backup_schedule:
        description: When to back up, as a systemd calendar event.
        type: str
        default: 03:00
      backup_overdue_after:
        description: How long without a backup before the fleet says so.
        type: str
        default: 36h
      backup_verify_schedule:
        description: When to run the check and the drill.
        type: str
        default: Sun 05:00
      backup_verify_overdue_after:
        description: How long without them before the fleet says so.
        type: str
        default: 9d
      backup_prune:
        description: Remove old snapshots after a good backup. False for an append-only repository.
        type: bool
        default: true
      backup_keep_daily:
        description: The days for which a snapshot is kept. The last three always are.
        type: int
        default: 14
      backup_keep_weekly:
        description: The weeks for which one is kept.
        type: int
        default: 8
      backup_keep_monthly:
        description: The months for which one is kept.
        type: int
        default: 120
      backup_drill_memory:
        description: The memory that the drill's server plans for.
        type: str
        default: 2G
      backup_failure_command:
        description: A program and its arguments, run as root after a failure with `KHIPUMAQ_CHORE` and
          `KHIPUMAQ_DETAIL` set.
        type: list
        default: []
        elements: str
        no_log: true
      backup_ping_url:
        description: An address to request after each good backup, for a service that raises the alarm when that stops.
        type: str
        default: ""
        no_log: true
      backup_restore_snapshot:
        description: For `restore.yml`, the id of the snapshot.
        type: str
        default: latest
      backup_restore_overwrite:
        description: For `restore.yml`, replace a database that is in use.
        type: bool
        default: false
  restore:
    short_description: Loads a snapshot into the server
    options: *options
