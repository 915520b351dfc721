"""Takes a login from a join file into this machine's settings, once it is known to work."""

from pathlib import Path

from khipumaq.clients.table import CLIENTS
from khipumaq.config import Database, Settings, ini
from khipumaq.config.database import LOGIN_KEYS, ca_setting, read_database
from khipumaq.config.joining import combined
from khipumaq.config.settings import checked_sections, settings_of
from khipumaq.errors import ConfigError
from khipumaq.store.arango import PersonsFleet
from khipumaq.store.fleet import open_fleet
from khipumaq.store.local import STORE_ID
from khipumaq.store.sqlite import open_store
from khipumaq.system.paths import Dirs


def take_login(dirs: Dirs, source: Path, text: str) -> tuple[Database, str]:
    """Check the file and merge it into the settings. Returns the login, and whose it is."""
    path, clients = dirs.config_file, list(CLIENTS)
    own = checked_sections(path, ini.read_text(path) or "", clients)
    given = checked_sections(source, text, clients)
    merged = combined(path, own, source, given)
    database, before = read_database(merged["database"], dirs, source), settings_of(dirs, own)
    settings_of(dirs, merged)
    with open_fleet(database, set_up=True) as fleet:
        _refuse_a_switch(before, database, fleet)
        person = fleet.person.name
    values: dict[str, dict[str, str | None]] = {name: dict(each) for name, each in given.items()}
    values["database"] = dict.fromkeys(LOGIN_KEYS) | values["database"]
    if database.ca_file:
        values["database"] |= {"ca_file": None, "ca": ca_setting(database.ca_file)}
    ini.write_values(path, values)
    return database, person


def _refuse_a_switch(settings: Settings, new: Database, fleet: PersonsFleet) -> None:
    """A machine sends its login's person all that it has stored."""
    if not settings.database_section:
        return
    with open_store(settings.dirs.store) as local:
        place, store_id = local.push_state().database, local.value(STORE_ID) or ""
    server, _, person = place.rpartition("/")
    # A fleet that has moved still knows this machine.
    is_same_fleet = server == f"{new.address}/{new.name}" or fleet.heartbeat(store_id)
    if place and not (is_same_fleet and person == fleet.person.id):
        raise ConfigError(
            f"This machine belongs to another {'person' if is_same_fleet else 'fleet'},"
            f" and `{new.user}` would be sent all of its sessions. If that is meant, first remove"
            f" [database] from {settings.dirs.config_file}."
        )
