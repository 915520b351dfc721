"""Checks each link from a client's hook to the store, and says what mends a broken one."""

from khipumaq import installed
from khipumaq.config import Places, Settings, load_settings
from khipumaq.doctor import storage, wiring
from khipumaq.doctor.check import Check, failed
from khipumaq.errors import ConfigError


def examine(places: Places) -> list[Check]:
    """It changes nothing, and one broken link does not hide the others."""
    record = installed.load(places)
    try:
        settings = load_settings(places.environ)
        config = storage.config(settings)
    except ConfigError as error:
        settings = Settings(places)
        config = failed("config", str(error), f"Edit {places.config_file}.")
    return [config, *storage.store(places, record.minutes), *wiring.checks(settings, record)]
