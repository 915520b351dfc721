"""The command that checks each link from a client's hook to the store."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import structs

from khipumaq.app.context import Context, command_caller
from khipumaq.app.status import describe
from khipumaq.app.stores import open_stores
from khipumaq.app.visibility import Visibility
from khipumaq.caller import TRUSTED
from khipumaq.config import Settings
from khipumaq.doctor import Check, Diagnosis, failed, storage, wiring
from khipumaq.errors import ConfigError, KhipumaqError
from khipumaq.notices import Notice
from khipumaq.store.sqlite import open_store
from khipumaq.system import installed
from khipumaq.system.program import command_name


def diagnose(context: Context) -> Diagnosis:
    """Run every check. It changes nothing, and one broken link does not hide the others."""
    dirs, record = context.dirs, installed.load(context.dirs)

    def find_mistakes() -> list[Notice]:
        with open_store(dirs.store) as local:
            caller = command_caller(context.environ)
            return Visibility(context.settings, caller, local).notices_of_settings()

    usable: Settings | None
    try:
        settings = usable = context.settings
        config = storage.config(settings, find_mistakes)
    except ConfigError as error:
        settings, usable = Settings(dirs), None
        config = failed("config", str(error), f"Edit {dirs.config_file}.")
    held = partial(describe, replace(context, caller=TRUSTED), is_patient=True)
    stored = [storage.transcripts(settings), *storage.profiles(settings)]
    stored += storage.store(dirs, usable, record.minutes, held)
    # The checks before this one say why the stores cannot be read.
    with suppress(KhipumaqError, OSError):
        asking = replace(context, caller=command_caller(context.environ))
        with open_stores(asking) as stores:
            stored += storage.project_names(stores.store.origins(), settings)
    wired = wiring.checks(settings, record, context.caller.folder or dirs.home)
    checks = [config, *stored, *storage.checks(settings), *wired]
    is_healthy = all(check.status != "failed" for check in checks)
    return Diagnosis(is_healthy, [_runnable(check, command_name(dirs)) for check in checks])


def _runnable(check: Check, command: str) -> Check:
    if not check.fix or not check.fix.startswith("khipumaq "):
        return check
    return structs.replace(check, fix=command + check.fix.removeprefix("khipumaq"))
