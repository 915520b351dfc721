---
namespace: khipumaq
name: fleet
version: 0.3.0
description: Deploys khipumaq's database, its backups and its agents
readme: README.md
authors: [khipumaq]
license: [MIT]
tags: [application, database, tools]
dependencies:
  community.crypto: ">=3.0.0"
  community.docker: ">=4.8.0"
  community.general: ">=11.4.0"
build_ignore:
  # What an operator keeps in a clone.
  - .*
  - "*/.*"
  - secrets
  - "*/secrets"
  - inventory*
  - group_vars
  - host_vars
  # The links by which the roles find the plugins in a clone.
  - roles/khipumaq/action_plugins
  - roles/khipumaq/library
  - roles/khipumaq/module_utils
  - roles/*/molecule
  - ansible.cfg
