---
# Copy this to ansible/inventory.yml. The database, its backup and the agent all run here.
all:
  vars:
    khipumaq_host: 127.0.0.1

database:
  hosts:
    here:
      ansible_connection: local
      arangodb_install_docker: true
      # Any restic repository. One on this machine's own disk does not outlive that disk.
      backup_repository: /mnt/usb/khipumaq

offsite:

agents:
  hosts:
    here:
      agent_users:
        # With a second account, here or on another host, each needs a `person`.
        - name: ada
