---
- name: Check the fleet's settings
  ansible.builtin.assert:
    that:
      - khipumaq_host is match('[A-Za-z0-9_.:-]+\Z') and khipumaq_host.count(':') != 1
      - khipumaq_port | int in range(1, 65536)
      - khipumaq_database is match('[A-Za-z][A-Za-z0-9_-]{0,63}\Z')
      - groups['database'] | default([]) | length < 2
      - khipumaq_existing_server | bool or not khipumaq_ca_file
    fail_msg: >-
      Correct the inventory. khipumaq_host is a bare name or address, khipumaq_port a port, and
      khipumaq_database a letter followed by letters, digits, _ or -. The group `database` has one
      host, and khipumaq_ca_file goes with khipumaq_existing_server.
    quiet: true
