---
- name: Ask what this host has of the backups
  backup_host_info:
    folder: "{{ _backup_folder }}"
    jobs: "{{ _backup_jobs }}"
  register: _backup_host

- name: Refuse what cannot work
  ansible.builtin.assert:
    that: _backup_problems | length == 0
    fail_msg: "{{ _backup_problems | join('\n') }}"
    quiet: true
  vars:
    _backup_problems: "{{ (lookup('ansible.builtin.template', 'problems.txt.j2') or '').split('\n\n') | map('split') | select | map('join', ' ') }}"

- name: Install restic
  ansible.builtin.apt:
    name: [restic, openssh-client]
    install_recommends: false
    update_cache: true
  when: not _backup_host.has_tools and not ansible_check_mode

- name: Make a key, unless one is given
  ansible.builtin.import_tasks: key.yml
  when: _backup_generates_key

- name: Write the settings, the password and the key
  khipumaq_files:
    files: "{{ _backup_files if _backup_uses_sftp else _backup_files[:-1] }}"
  vars:
    _backup_files:
      - { path: "{{ _backup_folder }}", mode: "0700" }
      - { path: "{{ _backup_folder }}/settings.json", content: "{{ _backup_settings | to_nice_json }}\n", mode: "0600" }
      - { path: "{{ _backup_folder }}/password", content: "{{ _backup_password }}\n", mode: "0600" }
      - { path: "{{ _backup_folder }}/ssh-key", content: "{{ _backup_key }}\n", mode: "0600" }
  no_log: true
  diff: false

- name: Copy the program
  khipumaq_files:
    files: >-
      {%- set files = [{'path': _backup_modules, 'mode': '0755'}] -%}
      {%- for name in ['__init__.py', 'host.py', 'server.py', 'repository.py', 'chores.py'] -%}
      {%- set text = lookup('ansible.builtin.file', 'khipumaq_backup/' ~ name, rstrip=false) -%}
      {%- set _ = files.append({'path': _backup_modules ~ '/' ~ name, 'content': text, 'mode': '0644'}) -%}
      {%- endfor -%}
      {{ files + [{'path': _backup_program, 'content': lookup('ansible.builtin.file', 'command.py', rstrip=false), 'mode': '0755'}] }}
