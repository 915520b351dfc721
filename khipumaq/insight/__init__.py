"""What the record tells beyond search: earlier fixes, like sessions, next actions, topology.

A hook imports from here, so this module imports nothing.
"""
