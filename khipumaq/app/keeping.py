"""The commands that take something out of the record, or copy it: forget, redact and snapshot.

Those that remove something sweep first. What is on disk and not yet stored would otherwise be
missing from what the person agrees to, and come in right after.
"""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything
from khipumaq.custody.client_files import files_holding
from khipumaq.custody.exporting import SnapshotExported, export_snapshot
from khipumaq.custody.forgetting import ForgetRequest, ForgetResult, forget_sessions
from khipumaq.custody.importing import Removals, SnapshotImport, SnapshotImported
from khipumaq.custody.needle import Needle
from khipumaq.custody.redacting import RedactJob, RedactResult
from khipumaq.custody.snapshot_file import SnapshotReader
from khipumaq.errors import FleetError
from khipumaq.notices import distinct
from khipumaq.private import locked
from khipumaq.search.visibility import Visibility
from khipumaq.store.fleet import open_fleet
from khipumaq.store.sqlite import open_store

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore


def forget(
    context: Context,
    request: ForgetRequest,
    confirm: Callable[[ForgetResult, bool], None],
    administered: "ArangoStore | None" = None,
) -> ForgetResult:
    settings, swept = context.settings, read_everything(context)
    context.progress.stage("Looking")
    with open_store(context.places.store, create=True) as local:
        rules = Visibility(settings, context.caller, local)
        answer = forget_sessions(
            settings, local, administered, request, rules, confirm, context.progress
        )
    followup = after_ingest(context)
    notices, delivery = answer.notices + swept.notices + followup.notices, followup.delivery
    if delivery and not delivery.failure:
        notices += delivery.notices
    elif delivery and not administered:
        notices += delivery.failure_notices(
            "It keeps its copy until a sweep of this machine reaches it."
        )
    answer.fleet, answer.notices = followup.upload, distinct(notices)
    return answer


def redact(
    context: Context,
    needle: Needle | None,
    confirm: Callable[[RedactResult, bool], None],
    administered: "ArangoStore | None" = None,
) -> RedactResult:
    """Replace a text wherever it is stored, or without one whatever today's rules would take."""
    settings, places, progress = context.settings, context.places, context.progress
    swept = read_everything(context)
    progress.stage("Looking")
    with (
        locked(places.state / "redact.lock", progress.waiting),
        open_store(places.store, create=True) as local,
    ):
        job = RedactJob(settings, local, administered, needle, progress)
        answer = job.run(Visibility(settings, context.caller, local), confirm)
    followup = after_ingest(context)
    notices, delivery = swept.notices + answer.notices + followup.notices, followup.delivery
    if delivery and delivery.failure:
        notices += delivery.failure_notices("Its copy is redacted once a sweep reaches it.")
    elif delivery:
        notices += delivery.notices + ([] if administered else job.copies_elsewhere())
    progress.stage("Looking")
    files = files_holding(needle, settings, progress) if needle else job.source_files()
    with open_store(places.store) as local:
        answer.files = list(map(Visibility(settings, context.caller, local).file, files))
    answer.fleet, answer.notices = followup.upload, distinct(notices)
    return answer


def write_snapshot(
    context: Context, output: Path | BinaryIO, project: str | None, is_local: bool
) -> SnapshotExported:
    """Export this machine's store together with the fleet's, unless it `is_local`."""
    database = None if is_local else context.settings.database()
    context.progress.stage("Writing")
    try:
        with (
            open_store(context.places.store) as local,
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
    notices = read_everything(context).notices if job.has_tombstones else []
    context.progress.stage("Reading")
    with open_store(context.places.store, create=True) as local:
        rules = Visibility(context.settings, context.caller, local)
        answer = job.run(local, rules, may_remove, reclaim, context.progress)
    followup = after_ingest(context)
    answer.fleet = followup.upload
    answer.notices = distinct(notices + answer.notices + followup.all_notices())
    return answer
