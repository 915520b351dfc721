"""khipumaq: a memory for coding agents.

Every Python module in this package is internal and may change in any release. docs/commands.md
lists what is public: chiefly the command line, its JSON and the MCP tools.
"""

__version__ = "0.3.0"
