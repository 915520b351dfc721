---
- name: Make a key
  ansible.builtin.import_tasks: key.yml

- name: Ask which key is let in now
  ansible.builtin.slurp:
    src: /srv/{{ _backup_account }}/.ssh/authorized_keys
  register: _backup_authorised
  failed_when: false

- name: Check that it is the controller's
  ansible.builtin.assert:
    that: lookup('ansible.builtin.file', _backup_key_file ~ '.pub').split()[1] in _backup_authorised.content | b64decode
    fail_msg: >-
      This host lets in a key for the backups that the controller lacks, so the run would replace it.
      {{ _khipumaq_lost_secrets }}
    quiet: true
  when: _backup_authorised.content | default('') is truthy and not khipumaq_replace_secrets | bool

- name: Make the account
  ansible.builtin.user:
    name: "{{ _backup_account }}"
    system: true
    home: /srv/{{ _backup_account }}
    # No password matches it, and sshd does not take the account for locked.
    password: "*"
    shell: /bin/sh
  register: _backup_user

# If the account owned authorized_keys, the key could lift its own restrictions.
- name: Give its home to root, all but the repository, and let the key in for SFTP only
  khipumaq_files:
    files:
      - { path: "/srv/{{ _backup_account }}", owner: root, group: "{{ _backup_account }}", mode: "0750" }
      - { path: "/srv/{{ _backup_account }}/.ssh", owner: root, group: "{{ _backup_account }}", mode: "0750" }
      - { path: "/srv/{{ _backup_account }}/repository", owner: "{{ _backup_account }}", group: "{{ _backup_account }}", mode: "0700" }
      - path: /srv/{{ _backup_account }}/.ssh/authorized_keys
        content: |
          restrict,command="internal-sftp" {{ lookup('ansible.builtin.file', _backup_key_file ~ '.pub') }}
        owner: root
        mode: "0644"
  when: not (ansible_check_mode and _backup_user is changed)

- name: Read the host's key
  ansible.builtin.slurp:
    src: /etc/ssh/ssh_host_ed25519_key.pub
  register: _backup_offsite_key

- name: Keep it for the database host to pin
  khipumaq_files:
    files:
      - { path: "{{ _backup_host_key_file }}", content: "{{ _backup_offsite_key.content | b64decode }}", mode: "0600" }
  when: inventory_hostname == _backup_offsite
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
