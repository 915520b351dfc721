---
- name: Make khipumaq's folders
  khipumaq_files:
    files:
      - { path: "{{ _khipumaq_folder }}", mode: "0755" }
      # A Mac may have none, or one that belongs to Homebrew.
      - { path: /usr/local/bin, mode: "0755", force: false }

# Ansible's unarchive refuses a Mac's tar.
- name: Unpack the bundle
  when: not ansible_check_mode
  block:
    - name: Copy its archive
      ansible.builtin.copy:
        src: "{{ _khipumaq_bundle.archive }}"
        dest: "{{ _khipumaq_folder }}.tar.gz"
        mode: "0600"
      diff: false

    - name: Extract it  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [tar, -xzof, "{{ _khipumaq_folder }}.tar.gz", -C, "{{ _khipumaq_folder }}"]
      changed_when: true

- name: Make it the current one, and provide uvx unless the host has its own
  khipumaq_files:
    files:
      - { path: /opt/khipumaq/current, link: "{{ _khipumaq_folder }}" }
      - { path: /opt/khipumaq/python, link: "{{ _khipumaq_found.python }}" }
      - { path: /usr/local/bin/uvx, link: /opt/khipumaq/current/bin/uvx, force: false }

- name: Remove the archive and earlier bundles
  when: not ansible_check_mode
  block:
    - name: Find them
      ansible.builtin.find:
        paths: /opt/khipumaq/bundles
        file_type: any
        excludes: ["{{ _khipumaq_bundle.name }}"]
      register: _khipumaq_earlier

    - name: Remove them
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ _khipumaq_earlier.files | map(attribute='path') }}"
