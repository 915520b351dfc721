"""Wires khipumaq into the clients and the system, and takes it out again."""
