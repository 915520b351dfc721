"""khipumaq: a memory for coding agents.

The public interface is the command line, its JSON and the MCP tools. Every Python module in
this package is internal and may change in any release.
"""

__version__ = "0.2.0"
