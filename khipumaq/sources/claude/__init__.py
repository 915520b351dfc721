"""Claude Code, of every generation."""
