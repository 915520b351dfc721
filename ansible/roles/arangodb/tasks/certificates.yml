---
- name: Look at the controller's certificates
  delegate_to: localhost
  vars: &on_the_controller
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    - name: Ask whether the certificates are due for renewal
      community.crypto.x509_certificate_info:
        path: "{{ _khipumaq_secrets }}/{{ item.name }}.pem"
        valid_at:
          then: +{{ item.days }}d
      loop:
        # Early enough for every agent to have the new one before its copy ends.
        - { name: ca, days: 3650 }
        - { name: server, days: "{{ arangodb_certificate_renew_days }}" }
      when: (_khipumaq_secrets ~ '/' ~ item.name ~ '.pem') is file
      register: _arangodb_validity

    # The steps below would find that too, but slowly.
    - name: See whether all is in order
      ansible.builtin.set_fact:
        _arangodb_certificates_hold: >-
          {%- set ca, server = _arangodb_validity.results -%}
          {%- set ca_key, server_key = _khipumaq_secrets ~ '/ca.key', _khipumaq_secrets ~ '/server.key' -%}
          {{ ca is not skipped and server is not skipped and ca_key is file and server_key is file
             and ca.valid_at.then and server.valid_at.then
             and server.subject_alt_name | sort == _arangodb_alt_names | sort
             and server.authority_key_identifier == ca.subject_key_identifier
             and ca.public_key == (lookup('ansible.builtin.file', ca_key) | community.crypto.openssl_privatekey_info).public_key
             and server.public_key == (lookup('ansible.builtin.file', server_key) | community.crypto.openssl_privatekey_info).public_key }}

- name: Keep a private CA on the controller
  when: not _arangodb_certificates_hold
  delegate_to: localhost
  vars: *on_the_controller
  block:
    - name: Make the keys
      community.crypto.openssl_privatekey:
        path: "{{ _khipumaq_secrets }}/{{ item }}.key"
        size: 3072
        regenerate: never
        mode: "0600"
      loop: [ca, server]
      check_mode: false
      diff: false

    - name: Describe the CA
      community.crypto.openssl_csr:
        path: "{{ _khipumaq_secrets }}/ca.csr"
        privatekey_path: "{{ _khipumaq_secrets }}/ca.key"
        common_name: khipumaq fleet CA
        use_common_name_for_san: false
        basic_constraints: ["CA:TRUE", "pathlen:0"]
        basic_constraints_critical: true
        key_usage: [keyCertSign]
        key_usage_critical: true
        mode: "0600"
      check_mode: false

    - name: Describe the server
      community.crypto.openssl_csr:
        path: "{{ _khipumaq_secrets }}/server.csr"
        privatekey_path: "{{ _khipumaq_secrets }}/server.key"
        common_name: khipumaq database
        subject_alt_name: "{{ _arangodb_alt_names }}"
        extended_key_usage: [serverAuth]
        mode: "0600"
      check_mode: false

    # It keeps its key and name, so an agent with the earlier certificate still trusts the server.
    - name: Sign the CA's certificate
      community.crypto.x509_certificate:
        path: "{{ _khipumaq_secrets }}/ca.pem"
        csr_path: "{{ _khipumaq_secrets }}/ca.csr"
        privatekey_path: "{{ _khipumaq_secrets }}/ca.key"
        provider: selfsigned
        selfsigned_not_before: -1d
        selfsigned_not_after: +7300d
        force: "{{ not _arangodb_validity.results[0].valid_at.then | default(true) }}"
        mode: "0600"
      check_mode: "{{ ansible_check_mode and _arangodb_validity.results[0] is not skipped }}"

    - name: Sign the server's certificate
      community.crypto.x509_certificate:
        path: "{{ _khipumaq_secrets }}/server.pem"
        csr_path: "{{ _khipumaq_secrets }}/server.csr"
        provider: ownca
        ownca_path: "{{ _khipumaq_secrets }}/ca.pem"
        ownca_privatekey_path: "{{ _khipumaq_secrets }}/ca.key"
        ownca_not_before: -1d
        ownca_not_after: +{{ arangodb_certificate_days }}d
        force: "{{ not _arangodb_validity.results[1].valid_at.then | default(true) }}"
        mode: "0600"
      check_mode: "{{ ansible_check_mode and _arangodb_validity.results[1] is not skipped }}"
