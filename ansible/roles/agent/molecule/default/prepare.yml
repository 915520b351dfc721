---
- name: Prepare a server that the playbook did not deploy, and a user with settings and a khipumaq of her own
  hosts: database
  gather_facts: false
  pre_tasks:
    - name: Install Docker
      ansible.builtin.apt:
        name: docker.io
        update_cache: true

    - name: Start a server by hand
      ansible.builtin.shell:
        cmd: |
          set -e
          docker load --input /rig/arangodb.tar
          docker run --detach --env ARANGO_ROOT_PASSWORD --publish 127.0.0.1:8529:8529 {{ arangodb_image | quote }}
      environment:
        ARANGO_ROOT_PASSWORD: "{{ arangodb_admin_password }}"
      changed_when: true

    - name: Wait for it
      ansible.builtin.uri:
        url: http://127.0.0.1:8529/_admin/server/availability
      register: agent_existing
      until: agent_existing.status == 200
      retries: 120
      delay: 1

    - name: Write her files
      ansible.builtin.shell:
        cmd: |
          mkdir -p .claude .codex .config/khipumaq .local/bin
          ln -s /bin/false .local/bin/khipumaq
          printf '# mine\n[sources]\nlocal_only = diary\nexclude = medical\n' >.config/khipumaq/db-config.ini
          chown -R ada: .
        chdir: /home/ada
        creates: .claude
  roles:
    - arangodb
