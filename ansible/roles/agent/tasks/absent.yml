---
- name: Act as {{ _agent_name }}
  become: true
  become_user: "{{ _agent_name }}"
  environment: "{{ _agent_environment }}"
  block:
    - name: Take out the hooks, the MCP entries and the timer
      ansible.builtin.command:
        argv: ["{{ _agent_program }}", uninstall]
        chdir: /
        removes: "{{ _agent_program }}"

    - name: Remove the program
      ansible.builtin.command:
        argv: [/opt/khipumaq/current/bin/uv, tool, uninstall, --no-cache, khipumaq]
        chdir: /
        removes: "{{ _agent_home }}/.local/share/uv/tools/khipumaq"

    - name: Ask whether there are settings
      ansible.builtin.stat:
        path: "{{ _agent_config }}"
        get_checksum: false
      register: _agent_settings

    - name: Remove the login from them
      community.general.ini_file:
        path: "{{ _agent_config }}"
        section: database
        state: absent
        follow: true
        mode: "0600"
      when: _agent_settings.stat.exists
      diff: false
