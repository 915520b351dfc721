---
argument_specs:
  main:
    short_description: The fleet's ArangoDB server, its schema and its logins
    options: &options
      arangodb_address:
        description: The one IP address to listen on.
        type: str
        default: "{{ khipumaq_host }}"
      arangodb_image:
        description: The image, with an exact tag of 3.12.6 or later. For an existing server it supplies
          `arangodump` and the drill's server.
        type: str
        default: arangodb:3.12.14
      arangodb_image_archive:
        description: A file on the host, written by `docker save`, to load the image from instead of pulling
          it.
        type: str
        default: ''
      arangodb_install_docker:
        description: Install and start Docker if the host lacks it, on Debian or Ubuntu.
        type: bool
        default: false
      arangodb_docker_packages:
        description: The packages for that. Empty takes the distribution's, or before Debian 13 those
          of Docker's repository.
        type: list
        default: []
        elements: str
      arangodb_admin_user:
        description: An existing server's administrator.
        type: str
        default: root
      arangodb_admin_password:
        description: The administrator's password. Empty generates one.
        type: str
        default: ''
        no_log: true
      arangodb_certificate_names:
        description: Names and addresses for the certificate, besides `khipumaq_host` and `arangodb_address`.
        type: list
        default: []
        elements: str
      arangodb_certificate_days:
        description: How long a new server certificate lasts.
        type: int
        default: 1825
      arangodb_certificate_renew_days:
        description: A run renews the certificate when fewer days are left.
        type: int
        default: 730
      arangodb_memory:
        description: The memory that the server plans for.
        type: str
        default: 3G
      arangodb_memory_limit:
        description: The memory at which it is killed.
        type: str
        default: 4G
      arangodb_cores:
        description: The cores that it may use.
        type: int
        default: 2
      arangodb_open_files:
        description: Its limit on open files, 8192 or more.
        type: int
        default: 131072
      arangodb_min_free_gb:
        description: The free space that Docker's disk must have.
        type: int
        default: 10
      arangodb_shards:
        description: In a cluster, the shards of a new collection. 0 leaves it to the server.
        type: int
        default: 0
      arangodb_replication:
        description: In a cluster, the copies of each shard. 0 leaves it to the server.
        type: int
        default: 0
      arangodb_remove_all_logins:
        description: Let one run remove the logins of all agents, which is otherwise taken for a slip.
        type: bool
        default: false
      arangodb_assign:
        description: For a migration, the people of the machines and logins that the inventory does not
          account for.
        type: dict
        default: {}
      arangodb_migrate:
        description: Agree to a migration's list without being asked.
        type: bool
        default: false
  server:
    short_description: The server alone, with no schema or logins
    options: *options
