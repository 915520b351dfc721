---
- name: Prepare the folder for secrets
  delegate_to: localhost
  check_mode: false
  vars:
    ansible_become: false
  block:
    - name: Make it private
      ansible.builtin.file:
        path: "{{ _khipumaq_secrets }}"
        state: directory
        mode: "0700"

    - name: Keep it out of git, wherever it is
      ansible.builtin.lineinfile:
        path: "{{ _khipumaq_secrets }}/.gitignore"
        line: "*"
        create: true
        mode: "0600"
