---
- name: Destroy a molecule scenario's host
  hosts: database
  gather_facts: false
  tasks:
    - name: Have the rig do it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.rig.hosts, destroy, "{{ inventory_hostname }}"]
        chdir: "{{ playbook_dir }}/../.."
      delegate_to: localhost
      changed_when: true
