---
- name: Prepare a database and an append-only repository
  hosts: database
  gather_facts: false
  roles:
    - arangodb
  tasks:
    - name: Install rclone
      ansible.builtin.apt:
        name: rclone

    - name: Serve restic's REST protocol
      ansible.builtin.command:
        cmd: systemd-run --unit=offsite rclone serve restic --append-only --addr 127.0.0.1:8000 /srv/offsite
      changed_when: true

    - name: Listen for pings
      ansible.builtin.command:
        cmd: systemd-run --property=StandardError=file:/root/pings python3 -u -m http.server --directory /mnt --bind 127.0.0.1 8001
      changed_when: true
