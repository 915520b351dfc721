"""khipumaq: a memory for coding agents.

Every Python module in this package is internal and may change in any release.
docs/reference/commands.md lists what is public: chiefly the commands, their JSON and the tools.
"""

__version__ = "0.3.0"
