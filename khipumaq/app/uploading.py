"""Sends the outbox to the fleet store."""

from khipumaq import backup
from khipumaq.app.context import Context
from khipumaq.check.repair import with_repair
from khipumaq.store.fleet import First
from khipumaq.sync import PushOutcome
from khipumaq.system.spool import UPLOAD


def upload(
    context: Context, compare: bool = False, is_awaited: bool = True, then: First = ()
) -> PushOutcome:
    """Send the outbox to the fleet store, if there is one. A failure is returned, not raised.

    The arguments are those of `sync.push.Options`.
    """
    settings, progress = context.settings, context.progress
    if not settings.database_section:
        return PushOutcome()
    # It loads the database's driver.
    from khipumaq.sync.push import Options, push

    progress.stage("Sending")
    options = Options(compare, is_awaited, then)
    pushed = with_repair(
        settings, progress, lambda: push(settings, context.machine, progress, options)
    )
    # A push may have applied orders or renamed chains, and a rebuilt store needs its latest token.
    pushed.notices += backup.update(settings)
    return pushed


def upload_in_background(context: Context) -> None:
    if context.settings.database_section:
        UPLOAD.add()
        UPLOAD.start_worker()
