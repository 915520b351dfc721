---
- name: Keep a private CA on the controller
  delegate_to: localhost
  vars:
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
        subject_alt_name: >-
          {{ _arangodb_names | select('match', _arangodb_ip_pattern) | map('regex_replace', '^', 'IP:') | list
             + _arangodb_names | reject('match', _arangodb_ip_pattern) | map('regex_replace', '^', 'DNS:') | list }}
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
