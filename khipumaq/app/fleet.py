"""The commands that send to the fleet store. They load its driver."""

from typing import ClassVar

from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest
from khipumaq.app.uploading import upload
from khipumaq.fleet.importing import OldStoreImported, import_old_store, mark_imported
from khipumaq.notices import Notice
from khipumaq.results import Answer, Upload
from khipumaq.store.fleet import open_fleet
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.text import counted


class Pushed(Answer):
    inline: ClassVar[str] = "upload"

    upload: Upload


def push_now(context: Context, compare: bool = False) -> Pushed:
    context.require_database()
    pushed = upload(context, compare)
    return Pushed(pushed.view, notices=pushed.notices)


def import_from_0_1(context: Context, source: str) -> OldStoreImported:
    """Bring over what khipumaq 0.1 stored in a database of the fleet's server."""
    database = context.require_database()
    context.progress.stage("Importing")
    with open_fleet(database, ADMINISTRATION, set_up=True) as fleet:
        answer = import_old_store(context.settings, database, source, context.progress)
        followup = after_ingest(context)
        assert followup.pushed
        if not followup.pushed.failure:
            mark_imported(fleet, source, answer)
    answer.fleet, answer.notices = followup.upload, followup.pushed.notices
    if kept := answer.excluded + answer.local_only:
        text = (
            f"This machine's `exclude` and `local_only` keep {counted(kept, 'old episode')} from"
            " the fleet. If they are other people's, import on their machines too."
        )
        answer.notices.append(Notice("import", text))
    return answer
