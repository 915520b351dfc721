---
- name: Look at the host's Python, bundle and accounts
  khipumaq_host_info:
    python: "{{ khipumaq_python }}"
    users: "{{ agent_users | default([]) | map(attribute='name') }}"
  register: _khipumaq_found
