---
collections:
  - name: community.crypto
    version: ">=3.0.0"
  - name: community.docker
    version: ">=4.8.0"
  - name: community.general
    version: ">=11.4.0"
