"""The commands that export and import a snapshot."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything
from khipumaq.app.visibility import Visibility
from khipumaq.errors import FleetError
from khipumaq.ingest.upgrading import upgrade
from khipumaq.notices import distinct
from khipumaq.snapshot.exporting import SnapshotExported, export_snapshot
from khipumaq.snapshot.format import SnapshotReader
from khipumaq.snapshot.importing import Removals, SnapshotImport, SnapshotImported
from khipumaq.store.fleet import open_fleet
from khipumaq.store.sqlite import open_store


def write_snapshot(
    context: Context, output: Path | BinaryIO, project: str | None, is_local: bool
) -> SnapshotExported:
    """Export this machine's store together with the fleet's, unless it `is_local`."""
    database = None if is_local else context.settings.database()
    context.progress.stage("Writing")
    try:
        with (
            open_store(context.dirs.store) as local,
            local.snapshot(),
            open_fleet(database) if database else nullcontext() as fleet,
        ):
            rules = Visibility(context.settings, context.caller, local)
            return export_snapshot(local, fleet, output, project, rules, context.progress)
    except FleetError as error:
        raise FleetError(f"{error} With --local, this machine's store alone is exported.") from None


def read_snapshot(
    context: Context,
    reader: SnapshotReader,
    may_remove: Callable[[Removals], bool],
    reclaim: bool = False,
) -> SnapshotImported:
    job = SnapshotImport(context.settings, reader)
    job.survey()
    # Its tombstones would else keep out, unasked, a session that is on disk and not yet stored.
    notices = read_everything(context).notices if job.has_tombstones else []
    context.progress.stage("Reading")
    with open_store(context.dirs.store, create=True) as local:
        upgrade(local)
        rules = Visibility(context.settings, context.caller, local)
        answer = job.run(local, rules, may_remove, reclaim, context.progress)
    followup = after_ingest(context)
    answer.fleet = followup.upload
    answer.notices = distinct(notices + answer.notices + followup.all_notices())
    return answer
