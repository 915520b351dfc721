---
- name: Copy the CA's certificate
  khipumaq_files:
    files:
      - { path: /etc/khipumaq, mode: "0755" }
      - path: "{{ _khipumaq_host_ca }}"
        content: "{{ lookup('ansible.builtin.file', _khipumaq_controller_ca, rstrip=false) }}"
        mode: "0644"
  when: _khipumaq_host_ca is truthy
