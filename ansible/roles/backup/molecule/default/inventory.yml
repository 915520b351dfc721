---
all:
  vars:
    khipumaq_host: 127.0.0.1
    khipumaq_secrets_dir: "{{ rig_scratch }}/secrets of backup"
database:
  hosts:
    molecule-backup:
      ansible_connection: community.docker.docker
      ansible_python_interpreter: /usr/bin/python3
      khipumaq_tls: false
      backup_repository: rest:http://127.0.0.1:8000/
      backup_prune: false
      backup_ping_url: http://127.0.0.1:8001/?from=backup
      backup_failure_command:
        - sh
        - -c
        - echo "$0 $KHIPUMAQ_CHORE $KHIPUMAQ_DETAIL" >>/root/failures
        - "100% 'odd' $HOME"
agents:
  hosts:
    laptop:
      agent_users:
        - name: ada
