---
argument_specs:
  main:
    short_description: What the other roles share
    options:
      khipumaq_host:
        description: The name or address at which agents reach the database.
        type: str
        required: true
      khipumaq_port:
        description: The database's port.
        type: int
        default: 8529
      khipumaq_database:
        description: The database's name.
        type: str
        default: khipumaq
      khipumaq_tls:
        description: Whether the database is reached over TLS.
        type: bool
        default: true
      khipumaq_existing_server:
        description: Use the server or cluster at `khipumaq_host` and deploy none.
        type: bool
        default: false
      khipumaq_ca_file:
        description: For an existing server, its CA's certificate on the controller. Empty trusts the
          public CAs.
        type: str
        default: ''
      khipumaq_python:
        description: The Python that khipumaq runs on, 3.11 or later. Empty is the host's usual one.
        type: str
        default: ''
      khipumaq_semantic:
        description: Whether to install the semantic extra and turn it on. It may differ by host.
        type: bool
        default: false
      khipumaq_ephemeral_logins:
        description: Logins with no host, each with a `name`, a `person` and perhaps a `password`.
        type: list
        default: []
        elements: dict
        options:
          name:
            type: str
            required: true
            description: What follows `ansible-` in the login's name.
          person:
            type: str
            required: true
            description: Whose sessions these are.
          password:
            type: str
            no_log: true
            description: The login's password, instead of a generated one.
      khipumaq_secrets_dir:
        description: Where the controller keeps the secrets that it generates.
        type: str
        default: '{{ inventory_dir }}/.secrets'
      khipumaq_secret_files:
        description: The text of files in that folder, by name, for Vault to supply.
        type: dict
        default: {}
        no_log: true
      khipumaq_replace_secrets:
        description: Let this run replace the CA, the logins and the backups' SSH key of a running fleet, because the folder is lost.
        type: bool
        default: false
      khipumaq_source_dir:
        description: The checkout to build khipumaq from. Empty is the one that holds this role. An installed collection has none.
        type: str
        default: ''
      khipumaq_cache_dir:
        description: Where the controller keeps what it has built. It can be deleted.
        type: str
        default: ~/.cache/khipumaq-ansible
