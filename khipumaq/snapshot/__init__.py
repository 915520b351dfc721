"""A snapshot: the whole record in one file, which another store can take in."""
