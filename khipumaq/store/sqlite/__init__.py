"""The embedded store: one SQLite file."""

from khipumaq.store.sqlite.connection import explained
from khipumaq.store.sqlite.store import SqliteStore, open_store, scratch_store

__all__ = ["SqliteStore", "explained", "open_store", "scratch_store"]
