"""Answers the hook after a compaction. It reads only local files, and waits for no lock."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from khipumaq.app.context import Context
from khipumaq.app.visibility import Visibility, Visible
from khipumaq.brief.compaction import text_of
from khipumaq.caller import Caller
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.source import Bundle
from khipumaq.ingest.bundles import BundleReader
from khipumaq.ingest.chains import StoredKeys
from khipumaq.ingest.files import FileFollower
from khipumaq.ingest.job import Found, Job, changed_files
from khipumaq.model import Episode
from khipumaq.redaction import Redactor
from khipumaq.store.sqlite import SqliteStore, open_store


def after_compaction(environ: Mapping[str, str], found: Found, session_id: str, cwd: str) -> str:
    """Return the text for the session that these transcripts are of, or "" to say nothing."""
    context = Context(environ, Caller(Path(cwd) if cwd else None, (session_id,)))
    if not (settings := context.settings).brief:
        return ""
    with open_store(settings.dirs.store) as local, local.snapshot():
        if session_id in local.outbox.tombstoned():
            return ""
        rules = Visibility(settings, context.caller, local)
        store = Visible(local, rules)
        stored = store.unmasked([member.key for member in store.members(session_id)])
        job = Job(settings, context.machine, dry_run=True)
        unread = (e for e in _unread(job, found, local) if not rules.privacy.is_excluded(e.origin))
        episodes = list({each.key: each for each in (*stored.values(), *unread)}.values())
        folder = episodes[0].origin.cwd if episodes else cwd
        return text_of(session_id, episodes, folder, rules.redactor.text)


def _unread(job: Job, found: Found, local: SqliteStore) -> Iterator[Episode]:
    """Parse what the store does not have yet, which is at least the turn in progress."""
    scrubber = Scrubber(Redactor(job.settings, learn=False))
    keys = StoredKeys(local, scrubber.redactor, commit=lambda: None)
    for transcript in changed_files(job, local, found.transcripts):
        kind = BundleReader if isinstance(transcript.source, Bundle) else FileFollower
        for reading in kind(transcript, job, local, scrubber, keys, lambda _: None).readings():
            yield from reading.batch.episodes
