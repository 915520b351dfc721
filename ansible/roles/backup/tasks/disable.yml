---
- name: Find the timers
  ansible.builtin.find:
    paths: /etc/systemd/system/timers.target.wants
    patterns: khipumaq-backup*.timer
    file_type: link
  register: _backup_running

- name: Stop them
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: "{{ _backup_running.files | map(attribute='path') | map('basename') }}"

- name: Tell the fleet to expect no more
  ansible.builtin.command:
    argv: ["{{ _backup_program }}", retire]
  when: _backup_running.matched > 0
  changed_when: true
