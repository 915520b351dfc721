"""Settings: where things are on this machine, and what db-config.ini says."""

from khipumaq.config.database import Database
from khipumaq.config.places import Places
from khipumaq.config.settings import DEFAULT_PERSON, Settings, load_settings

__all__ = ["DEFAULT_PERSON", "Database", "Places", "Settings", "load_settings"]
