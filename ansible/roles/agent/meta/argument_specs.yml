---
argument_specs:
  main:
    short_description: Joins a machine's users to the fleet
    options:
      agent_users:
        description: The accounts whose sessions are kept, each with the keys below.
        type: list
        required: true
        elements: dict
        options:
          name:
            type: str
            required: true
            description: The account on this host.
          state:
            type: str
            choices:
              - present
              - absent
            description: '`absent` removes khipumaq for this user.'
          person:
            type: str
            description: Whose sessions these are. Needed once the inventory has two accounts.
          exclude:
            type: list
            elements: str
            description: Projects never to store.
          local_only:
            type: list
            elements: str
            description: Projects never to send.
          share:
            type: list
            elements: str
            description: Projects that the team may read, instead of `agent_share`.
          share_since:
            type: str
            description: The first day that is shared, instead of `agent_share_since`.
          password:
            type: str
            no_log: true
            description: The password of the user's login to the database, instead of a generated one.
      agent_state:
        description: '`absent` removes khipumaq for every listed user.'
        type: str
        default: present
        choices:
          - present
          - absent
      agent_sweep_interval:
        description: How often the timer sweeps, as in `5m` or `2h`. Empty leaves it, at first 15 minutes.
        type: str
        default: ''
      agent_silent_after:
        description: How long this machine may be silent before the others say so, as in `30d`. Empty
          leaves it, at first 7 days.
        type: str
        default: ''
      agent_coordinate:
        description: Whether agents may remember and claim, as well as read.
        type: bool
        default: false
      agent_share:
        description: Projects that the team may read, for each user without a `share`.
        type: list
        elements: str
        default: []
      agent_share_since:
        description: The first day that is shared, for each user without a `share_since`.
        type: str
        default: ''
