"""Codex, of every generation."""
