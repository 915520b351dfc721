---
all:
  vars:
    khipumaq_host: db.example
    khipumaq_secrets_dir: "{{ rig_scratch }}/secrets of arangodb"
database:
  hosts:
    molecule-arangodb:
      ansible_connection: community.docker.docker
      ansible_python_interpreter: /usr/bin/python3
      arangodb_address: 127.0.0.2
      arangodb_certificate_names: [db.tailnet.example]
agents:
  hosts:
    laptop:
      agent_users:
        - name: ada
          person: Ada
        - name: bob
          state: absent
