---
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check that it has a database host
      ansible.builtin.assert:
        that: groups['database'] | default([]) | length > 0
        fail_msg: The inventory has no host in the group `database`. Copy examples/fleet.yml to inventory.yml and fill it in.
        quiet: true
      tags: always

- name: Run the database
  hosts: database
  become: true
  gather_facts: false
  # No agent may be pointed at a server that failed its checks.
  any_errors_fatal: true
  roles:
    - arangodb

- name: Prepare the off-site host
  ansible.builtin.import_playbook: offsite.yml

- name: Back the database up
  # With the controller in the play, a backup that fails does not keep the agents from being served.
  hosts: database:localhost
  become: true
  gather_facts: false
  tasks:
    - name: Set the backups up
      ansible.builtin.include_role:
        name: backup
      when: "'database' in group_names"
      tags: backup

- name: Join the agents' machines to the fleet
  # Likewise, the run gets to its last play even if no agent's machine could be served.
  hosts: agents:database:localhost
  become: true
  gather_facts: false
  tasks:
    - name: Set their users up
      ansible.builtin.include_role:
        name: agent
      when: "'agents' in group_names"
      tags: [logins, upgrade]

- name: See who was left behind
  hosts: agents:database:localhost
  gather_facts: false
  tasks:
    - name: Name those who lack their new login  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ left_behind }}"
      when: left_behind | length > 0
      run_once: true
      tags: always
      vars:
        left_behind: >-
          {%- set lines = [] -%}
          {%- for each in hostvars[groups['database'][0]]['_arangodb_awaited'] | default([])
                if each.login not in hostvars[each.host]['_khipumaq_served'] | default([]) -%}
          {%- set _ = lines.append(each.advice) -%}
          {%- endfor -%}
          {{ lines }}
