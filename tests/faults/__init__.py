"""Faults done to the real commands. See docs/internals/faults.md."""
