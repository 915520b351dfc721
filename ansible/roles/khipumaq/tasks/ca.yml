---
- name: Copy the CA's certificate
  ansible.builtin.copy:
    src: "{{ _khipumaq_controller_ca }}"
    dest: "{{ _khipumaq_host_ca }}"
    mode: "0644"
  when: _khipumaq_host_ca is truthy
