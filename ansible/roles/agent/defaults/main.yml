---
agent_state: present
agent_sweep_interval: ""
agent_silent_after: ""
agent_coordinate: false
agent_share: []
agent_share_since: ""
