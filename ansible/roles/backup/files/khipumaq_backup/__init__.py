"""What the command `khipumaq-backup` is made of. All of it is internal.

It runs on the system's own Python, which may be older than khipumaq's, and has no dependencies.
"""
