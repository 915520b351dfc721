"""From a client's files to the store: read, repair, redact, archive, parse, commit."""
