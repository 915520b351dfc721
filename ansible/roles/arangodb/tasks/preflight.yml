---
- name: Look at the host
  arangodb_host_info:
    address: "{{ arangodb_address }}"
    container: "{{ _arangodb_container }}"
    record_file: "{{ _arangodb_record_file }}"
    password_file: "{{ _arangodb_password_file }}"
    restoring_file: "{{ _arangodb_restoring_file }}"
  register: _arangodb_host

- name: Refuse what cannot work
  ansible.builtin.assert:
    that: _arangodb_problems | length == 0
    fail_msg: "{{ _arangodb_problems | join('\n') }}"
    quiet: true
  vars:
    _arangodb_problems: "{{ (lookup('ansible.builtin.template', 'problems.txt.j2') or '').split('\n\n') | map('split') | select | map('join', ' ') }}"
