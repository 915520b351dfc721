---
- name: Make a private folder for the dump
  ansible.builtin.file:
    path: /var/backups/khipumaq
    state: directory
    mode: "0700"

- name: Dump with the image that runs now
  ansible.builtin.command:
    argv:
      - docker
      - run
      - --rm
      - --network=container:{{ _arangodb_container }}
      - --env-file={{ _arangodb_project }}/.env
      - --volume=/var/backups/khipumaq:/dumps
      - --entrypoint=arangodump
      - "{{ _arangodb_host.image }}"
      - --server.endpoint=tcp://127.0.0.1:8530
      - --server.password=@ARANGO_ROOT_PASSWORD@
      - --server.database={{ khipumaq_database }}
      - --include-system-collections=true
      - --output-directory=/dumps/{{ _arangodb_old_version }}-{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}
  changed_when: true
