"""All that is known of the clients. Each has a folder, and `table.py` lists them.

The modules beside those folders are what the clients share: reading lines, parsing, wiring and
restoring. This module imports nothing, since every command loads the table.
"""
