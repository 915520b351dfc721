"""Verifies the store and the fleet's copy, and repairs a store that is damaged or lost."""
