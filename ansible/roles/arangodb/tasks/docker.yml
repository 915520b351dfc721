---
- name: Ask which distribution this is
  ansible.builtin.setup:
    gather_subset: [min]

- name: Install the packages
  when: not (_arangodb_host.has_docker and _arangodb_host.compose)
  block:
    - name: Check that the role knows which
      ansible.builtin.assert:
        that:
          - ansible_facts.distribution in ['Debian', 'Ubuntu']
          - not _arangodb_host.has_docker or arangodb_docker_packages is truthy
        fail_msg: >-
          The role installs Docker on Debian and Ubuntu, and does not replace one that is there.
          Install Docker and its Compose plugin yourself, or name them in arangodb_docker_packages.
        quiet: true

    - name: Add Docker's repository, since Debian before 13 has only Compose 1
      when: _arangodb_needs_docker_repository
      block:
        - name: Install what adding it takes
          ansible.builtin.apt:
            name: [ca-certificates, python3-debian]
            update_cache: true
          when: not ansible_check_mode

        - name: Add it
          ansible.builtin.deb822_repository:
            name: docker
            uris: https://download.docker.com/linux/debian
            suites: "{{ ansible_facts.distribution_release }}"
            components: stable
            signed_by: https://download.docker.com/linux/debian/gpg
            mode: "0644"
          when: not ansible_check_mode

    - name: Install Docker and Compose
      ansible.builtin.apt:
        name: "{{ _arangodb_docker_packages }}"
        update_cache: true
      when: not ansible_check_mode

- name: Start Docker
  ansible.builtin.systemd_service:
    name: docker
    state: started
    enabled: true
  when: not ansible_check_mode
