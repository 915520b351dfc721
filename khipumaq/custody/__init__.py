"""Forgetting, copying and verifying the record."""
