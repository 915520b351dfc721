---
all:
  vars:
    khipumaq_host: 127.0.0.1
    khipumaq_secrets_dir: "{{ rig_scratch }}/secrets of agent"
database:
  hosts:
    molecule-agent:
      ansible_connection: community.docker.docker
      ansible_python_interpreter: /usr/bin/python3
      khipumaq_existing_server: true
      khipumaq_tls: false
      arangodb_install_docker: false
      arangodb_image_archive: ""
      arangodb_admin_password: "{{ lookup('ansible.builtin.password', '/dev/null', seed='admin') }}@%\\"
agents:
  hosts:
    molecule-agent:
      agent_sweep_interval: 5m
      agent_coordinate: true
      agent_share: ["*"]
      agent_users:
        - name: ada
          person: Zoë O'Neil
          exclude: [payroll, "/srv/a, b"]
          password: "{{ lookup('ansible.builtin.password', '/dev/null', seed='ada') }}%% #'"
        - name: bob
          person: Bob
          share: [shop]
          share_since: 2026-03-02
