---
# Copy this to ansible/inventory.yml. Each role's README lists its other variables.
all:
  vars:
    # Where the agents reach the database: here, the server's WireGuard address.
    khipumaq_host: 10.8.0.1

database:
  hosts:
    server:
      ansible_host: server.example.org
      arangodb_install_docker: true

# Gets an SFTP account for the encrypted backups. For S3 or another restic repository, leave this
# group empty and set backup_repository on the database host.
offsite:
  hosts:
    vault:
      ansible_host: vault.example.net

# A person reads their own sessions from all their machines, and of the others' what those share.
agents:
  hosts:
    server:
      agent_users:
        - name: ada
          person: Ada
    laptop:
      ansible_host: 10.8.0.2
      agent_silent_after: 30d
      agent_users:
        - name: ada
          person: Ada
          exclude: [payroll]
          share: [shop]
        - name: bob
          person: Bob
          share: [shop, website]
          share_since: "2026-03-01"
    wsl:
      ansible_host: 10.8.0.3
      agent_users:
        - name: ada
          person: Ada
