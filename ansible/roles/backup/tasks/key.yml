---
- name: Make an SSH key for the backups
  community.crypto.openssh_keypair:
    path: "{{ _backup_key_file }}"
    type: ed25519
    comment: khipumaq-backup
    regenerate: never
    mode: "0600"
  when: not (_backup_key_file is file and (_backup_key_file ~ '.pub') is file)
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  check_mode: false
  diff: false
