---
- name: Ask whether the image is here
  ansible.builtin.command:
    argv: [docker, images, --quiet, "{{ arangodb_image }}"]
  register: _arangodb_images
  changed_when: false

- name: Load it from the archive
  ansible.builtin.command:
    argv: [docker, load, --input, "{{ arangodb_image_archive }}"]
  when: not _arangodb_images.stdout
  changed_when: true
