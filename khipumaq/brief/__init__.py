"""What an agent is told unasked: at the start of a session, and after a compaction."""
