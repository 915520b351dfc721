"""Faults done to the real commands. See docs/faults.md."""
