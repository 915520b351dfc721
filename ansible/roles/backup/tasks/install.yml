---
- name: Ask which password and key this host's backups have
  ansible.builtin.stat:
    path: "{{ _backup_folder }}/{{ item }}"
    checksum_algorithm: sha256
    get_attributes: false
    get_mime: false
  loop: "{{ ['password.proved'] + (['ssh-key'] if _backup_generates_key else []) }}"
  register: _backup_stored

- name: Refuse what cannot work
  ansible.builtin.assert:
    that: _backup_problems | length == 0
    fail_msg: "{{ _backup_problems | join('\n') }}"
    quiet: true
  vars:
    _backup_problems: "{{ (lookup('ansible.builtin.template', 'problems.txt.j2') or '').split('\n\n') | map('split') | select | map('join', ' ') }}"

- name: Look for restic and ssh
  ansible.builtin.command:
    argv: [sh, -c, command -v restic && command -v ssh]
  register: _backup_tools
  check_mode: false
  changed_when: false
  failed_when: false

- name: Install restic
  ansible.builtin.apt:
    name: [restic, openssh-client]
    install_recommends: false
    update_cache: true
  when: _backup_tools.rc != 0 and not ansible_check_mode

- name: Make a private folder for the settings
  ansible.builtin.file:
    path: "{{ _backup_folder }}"
    state: directory
    mode: "0700"

- name: Make a key, unless one is given
  ansible.builtin.import_tasks: key.yml
  when: _backup_generates_key

- name: Write the settings, the password and the key
  ansible.builtin.copy:
    content: "{{ _backup_files[item] }}\n"
    dest: "{{ _backup_folder }}/{{ item }}"
    mode: "0600"
  loop: "{{ ['settings.json', 'password'] + (['ssh-key'] if _backup_uses_sftp else []) }}"
  vars:
    _backup_files:
      settings.json: "{{ _backup_settings | to_nice_json }}"
      password: "{{ _backup_password }}"
      ssh-key: "{{ _backup_key }}"
  no_log: true
  diff: false

- name: Make a folder for the program's modules
  ansible.builtin.file:
    path: "{{ _backup_modules }}"
    state: directory
    mode: "0755"

- name: Copy them
  ansible.builtin.copy:
    src: khipumaq_backup/{{ item }}.py
    dest: "{{ _backup_modules }}/{{ item }}.py"
    mode: "0644"
  loop: [__init__, host, server, repository, chores]

- name: Copy the program
  ansible.builtin.copy:
    src: command.py
    dest: "{{ _backup_program }}"
    mode: "0755"
