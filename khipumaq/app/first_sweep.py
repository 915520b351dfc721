"""Reads a long history so that its newest week can be searched while the rest follows."""

import json

from khipumaq.config import Settings
from khipumaq.ingest.job import Found, Job, Report
from khipumaq.ingest.sweep import read_changed
from khipumaq.progress import Progress
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.sqlite import open_store

# The named value that lists the chains that were read ahead, until they have been checked.
_READ_AHEAD = "read_ahead"
# Its value while they are being read.
_ANY = "*"


def read_found(job: Job, found: Found, progress: Progress) -> Report:
    """Read what has changed in the transcripts, in the order that the job asks for."""
    settings = job.settings
    with open_store(settings.dirs.store) as store:
        was_ahead = store.value(_READ_AHEAD)
        is_first = not (was_ahead or store.value(LAST_SWEEP))
        is_empty = is_first and not store.chains()
    if is_empty:
        _note_rules(settings)
    # A fork may copy turns of a private project, which only its original shows them to be.
    has_private = settings.exclude or settings.local_only or settings.share
    # A hook would upload a secret that an older session has yet to give away.
    may_go_ahead = not (has_private or settings.database_section)
    ahead = None
    if job.newest_first and is_first and may_go_ahead:
        ahead, found = _read_newest(job, found, progress)
    if ahead or not is_first:
        progress.unhurried()
    report = read_changed(job, found, progress)
    if ahead:
        report.add(ahead)
    if ahead or was_ahead:
        _redact_what_was_ahead(settings)
    return report


def _note_rules(settings: Settings) -> None:
    from khipumaq.forget.pending import note_begun
    from khipumaq.redaction import Redactor

    redactor = Redactor(settings)
    with open_store(settings.dirs.store, create=True) as store:
        note_begun(store, redactor)


def _read_newest(job: Job, found: Found, progress: Progress) -> tuple[Report | None, Found]:
    """Read the newest week, if the history is long. Returns its report, and what is left."""
    from khipumaq.ingest.newest import newest_week

    if not (week := newest_week(found.transcripts)):
        return None, found
    path = job.settings.dirs.store
    with open_store(path, create=True) as store:
        store.swap(_READ_AHEAD, store.value(_READ_AHEAD), _ANY)
    report = read_changed(job, Found([t for t in found.transcripts if t in week]), progress)
    with open_store(path, create=True) as store:
        store.swap(_READ_AHEAD, _ANY, json.dumps([chain.id for chain in store.chains()]))
    return report, Found([t for t in found.transcripts if t not in week], found.problems)


def _redact_what_was_ahead(settings: Settings) -> None:
    """Take out the secrets that only the older sessions have shown to be secrets."""
    from khipumaq import times
    from khipumaq.forget import purge
    from khipumaq.forget.replacing import Redaction, redact_local
    from khipumaq.ingest.rewriting import changes
    from khipumaq.redaction import Redactor

    with open_store(settings.dirs.store, create=True) as store:
        listed, redactor = store.value(_READ_AHEAD) or _ANY, Redactor(settings)
        ids = None if listed == _ANY else set(json.loads(listed))
        chains = [chain for chain in store.chains() if ids is None or chain.id in ids]
        if session_ids := {change.session_id for change in changes(store, chains, redactor)}:
            redaction = Redaction(redactor, times.stamp(times.now()))
            redact_local(store, session_ids, redaction, Progress())
            store.purge(purge.READER_SECONDS)
        store.swap(_READ_AHEAD, listed, "")
