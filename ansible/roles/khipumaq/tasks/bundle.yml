---
- name: Check that khipumaq can run on this host
  ansible.builtin.fail:
    msg: "{{ _khipumaq_found.problem }}"
  when: _khipumaq_found.problem is truthy

- name: Bundle the wheel, its locked dependencies and uv on the controller
  khipumaq_bundle:
    source: "{{ khipumaq_source_dir or _khipumaq_checkout }}"
    cache: "{{ khipumaq_cache_dir }}"
    target: "{{ _khipumaq_found.target }}"
    edition: "{{ 'semantic' if khipumaq_semantic | bool else 'plain' }}"
  register: _khipumaq_bundle

- name: Bring it to the host
  ansible.builtin.include_tasks: unpack.yml
  when: _khipumaq_found.bundle != _khipumaq_bundle.name
