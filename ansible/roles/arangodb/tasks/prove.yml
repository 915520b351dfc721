---
- name: Try no password and an empty one
  ansible.builtin.uri:
    url: "{{ _arangodb_url }}/_api/version"
    headers: "{{ {'Authorization': 'Basic ' ~ item | b64encode} if item else {} }}"
    ca_path: "{{ _khipumaq_host_ca or omit }}"
    use_proxy: false
    use_netrc: false
    status_code: [200, 401]
  loop: ["", "root:"]
  register: _arangodb_strangers

- name: Check that both were refused
  ansible.builtin.assert:
    that: _arangodb_strangers.results | map(attribute='status') | list == [401, 401]
    fail_msg: >-
      {{ _arangodb_url }} lets anyone in, with no password or as root with an empty one. Turn its
      authentication on and give root a password, then run the playbook again.
    quiet: true

- name: Log in as the administrator
  ansible.builtin.uri:
    url: "{{ _arangodb_url }}/_api/user"
    url_username: "{{ arangodb_admin_user }}"
    url_password: "{{ _arangodb_password }}"
    force_basic_auth: true
    ca_path: "{{ _khipumaq_host_ca or omit }}"
    use_proxy: false
  register: _arangodb_admin
  failed_when: false
  no_log: true

- name: Check that the administrator was let in
  ansible.builtin.assert:
    that: _arangodb_admin.status == 200
    fail_msg: >-
      {{ _arangodb_url }} answered {{ arangodb_admin_user }} with status {{ _arangodb_admin.status }}.
      A server keeps the password of its first start: set arangodb_admin_password to that one.
    quiet: true
