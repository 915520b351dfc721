"""Where records are kept: the Store protocol, what all stores share, and the SQLite store."""
