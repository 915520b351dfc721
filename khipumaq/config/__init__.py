"""The settings: what db-config.ini says."""

from khipumaq.config.database import Database
from khipumaq.config.settings import DEFAULT_PERSON, Settings, read_settings

__all__ = ["DEFAULT_PERSON", "Database", "Settings", "read_settings"]
