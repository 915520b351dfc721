"""Notes: what someone asked to have remembered about a project."""
