"""OpenCode: its database, its earlier tree of JSON files, and a plug-in's mirror of both."""
