---
agent_state: present
agent_sweep_interval: ""
agent_silent_after: ""
agent_coordinate: false
