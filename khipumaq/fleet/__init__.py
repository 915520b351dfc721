"""Administering the fleet store: setting it up, proving it, and taking over from 0.1."""
