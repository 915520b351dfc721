"""Checks each link from a client's hook to the store, and says what mends a broken one."""

from msgspec import structs

from khipumaq import installed
from khipumaq.config import Places, Settings, load_settings
from khipumaq.doctor import semantic, storage, wiring
from khipumaq.doctor.check import Check, failed
from khipumaq.errors import ConfigError
from khipumaq.wiring.program import command_name


def examine(places: Places) -> list[Check]:
    """It changes nothing, and one broken link does not hide the others."""
    record = installed.load(places)
    usable: Settings | None
    try:
        settings = usable = load_settings(places.environ)
        config = storage.config(settings)
    except ConfigError as error:
        settings, usable = Settings(places), None
        config = failed("config", str(error), f"Edit {places.config_file}.")
    stored = [storage.transcripts(settings), *storage.store(places, usable, record.minutes)]
    checks = [config, *stored, *semantic.checks(settings), *wiring.checks(settings, record)]
    return [_runnable(check, command_name(places)) for check in checks]


def _runnable(check: Check, command: str) -> Check:
    if not check.fix or not check.fix.startswith("khipumaq "):
        return check
    return structs.replace(check, fix=command + check.fix.removeprefix("khipumaq"))
