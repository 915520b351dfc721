---
- name: Keep a private CA on the controller
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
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
        force: "{{ 'ca' in _arangodb_certificates.due }}"
        mode: "0600"
      check_mode: "{{ ansible_check_mode and 'ca' in _arangodb_certificates.present }}"

    - name: Sign the server's certificate
      community.crypto.x509_certificate:
        path: "{{ _khipumaq_secrets }}/server.pem"
        csr_path: "{{ _khipumaq_secrets }}/server.csr"
        provider: ownca
        ownca_path: "{{ _khipumaq_secrets }}/ca.pem"
        ownca_privatekey_path: "{{ _khipumaq_secrets }}/ca.key"
        ownca_not_before: -1d
        ownca_not_after: +{{ arangodb_certificate_days }}d
        force: "{{ 'server' in _arangodb_certificates.due }}"
        mode: "0600"
      check_mode: "{{ ansible_check_mode and 'server' in _arangodb_certificates.present }}"
