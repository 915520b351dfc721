---
# Signing would find that too, but slowly. The CA's certificate is due ten years before its end,
# so that every agent has the new one in time.
- name: See whether the controller's certificates are in order
  ansible.builtin.set_fact:
    _arangodb_certificates: >-
      {%- set found, due, paired = {}, [], [] -%}
      {%- for name, days in [('ca', 3650), ('server', arangodb_certificate_renew_days | int)] -%}
      {%- set stem = _khipumaq_secrets ~ '/' ~ name -%}
      {%- if (stem ~ '.pem') is file -%}
      {%- set info = lookup('ansible.builtin.file', stem ~ '.pem') | community.crypto.x509_certificate_info -%}
      {%- set _ = found.update({name: info}) -%}
      {%- set _ = due.append(name) if ((info.not_after | to_datetime('%Y%m%d%H%M%SZ')) - now(utc=true)).days < days else none -%}
      {%- set _ = paired.append((stem ~ '.key') is file
            and info.public_key == (lookup('ansible.builtin.file', stem ~ '.key') | community.crypto.openssl_privatekey_info).public_key) -%}
      {%- endif -%}
      {%- endfor -%}
      {{ {'present': found | list, 'due': due,
          'hold': paired == [true, true] and not due
                  and found.server.subject_alt_name | sort == _arangodb_alt_names | sort
                  and found.server.authority_key_identifier == found.ca.subject_key_identifier} }}

- name: Sign what is missing or due
  ansible.builtin.include_tasks: signing.yml
  when: not _arangodb_certificates.hold
