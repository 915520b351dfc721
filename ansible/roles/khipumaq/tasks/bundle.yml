---
- name: Ask the host's Python what it is
  ansible.builtin.command:
    argv:
      - "{{ khipumaq_python }}"
      - -c
      - import platform as p; print(p.machine(), ".".join(p.python_version_tuple()[:2]), p.libc_ver()[1] or 0)
  register: _khipumaq_platform
  check_mode: false
  changed_when: false
  failed_when: false

- name: Check that it is 3.11 or later
  ansible.builtin.assert:
    that: _khipumaq_platform.rc == 0 and _khipumaq_platform.stdout.split()[1] is version('3.11', '>=')
    fail_msg: >-
      khipumaq needs Python 3.11 or later, and {{ khipumaq_python }} is
      {{ _khipumaq_platform.stdout.split()[1] if _khipumaq_platform.rc == 0 else 'missing' }}.
      Install a newer one where every user can read it, for example with
      `sudo uv python install --install-dir /opt/python 3.12`, and set khipumaq_python to its path
      for this host.
    quiet: true

- name: Check that there are wheels for this host
  ansible.builtin.assert:
    that:
      - _khipumaq_platform.stdout.split()[0] in ['x86_64', 'aarch64']
      - _khipumaq_platform.stdout.split()[2] is version('2.28', '>=')
    fail_msg: >-
      khipumaq's dependencies come built for x86-64 and arm64 with glibc 2.28 or later. This host's
      processor, Python and glibc are {{ _khipumaq_platform.stdout }}. Install khipumaq here by hand.
    quiet: true

- name: Bundle the wheel, its locked dependencies and uv on the controller
  ansible.builtin.command:
    argv:
      - "{{ ansible_playbook_python }}"
      - "{{ role_path }}/files/bundle.py"
      - "{{ khipumaq_source_dir | expanduser or _khipumaq_checkout }}"
      - "{{ khipumaq_cache_dir }}"
      - "{{ _khipumaq_platform.stdout.split()[0] }}"
      - "{{ _khipumaq_platform.stdout.split()[1] }}"
      - "{{ 'semantic' if khipumaq_semantic | bool else 'plain' }}"
  delegate_to: localhost
  vars:
    ansible_become: false
  register: _khipumaq_bundling
  check_mode: false
  changed_when: _khipumaq_bundling.rc == 0 and _khipumaq_bundle.built

- name: Make khipumaq's folders
  khipumaq_files:
    files:
      - { path: /etc/khipumaq, mode: "0755" }
      - { path: "{{ _khipumaq_folder }}", mode: "0755" }

- name: Unpack the bundle
  ansible.builtin.unarchive:
    src: "{{ _khipumaq_bundle.archive }}"
    dest: "{{ _khipumaq_folder }}"
    # The archive's last file.
    creates: "{{ _khipumaq_folder }}/requirements.txt"
  when: not ansible_check_mode

- name: Make it the current one, and provide uvx unless the host has its own
  khipumaq_files:
    files:
      - { path: /opt/khipumaq/current, link: "{{ _khipumaq_folder }}" }
      - { path: /opt/khipumaq/python, link: "{{ khipumaq_python }}" }
      - { path: /usr/local/bin/uvx, link: /opt/khipumaq/current/bin/uvx, force: false }
  register: _khipumaq_links

- name: Remove earlier bundles
  when: "'/opt/khipumaq/current' in _khipumaq_links.written and not ansible_check_mode"
  block:
    - name: Find them
      ansible.builtin.find:
        paths: /opt/khipumaq/bundles
        file_type: directory
        excludes: ["{{ _khipumaq_bundle.name }}"]
      register: _khipumaq_earlier

    - name: Remove them
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ _khipumaq_earlier.files | map(attribute='path') }}"
