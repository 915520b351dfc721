"""Reads the caller's repository: its rules, decisions and commits."""
