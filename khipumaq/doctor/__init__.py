"""Checks each link from a client's hook to the store, and says what repairs a broken one."""
