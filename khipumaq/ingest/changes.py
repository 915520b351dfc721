"""Which files have changed since they were read. Most sweeps end here, so it loads little."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from khipumaq.ingest.job import Job, Transcript
from khipumaq.sources.fields import derived_key
from khipumaq.store.local import FileSignature, SeenFile
from khipumaq.store.sqlite import SqliteStore


def changed_files(
    job: Job, store: SqliteStore, transcripts: Sequence[Transcript]
) -> dict[Transcript, FileSignature]:
    changed = {}
    for transcript in transcripts:
        # A file that cannot be asked about counts as changed; reading it reports why.
        signature = FileSignature(0, 0, 0, 0)
        with suppress(OSError):
            signature = file_signature(transcript)
        if not is_unchanged(signature, store.seen(str(transcript.path)), job):
            changed[transcript] = signature
    return changed


def file_signature(transcript: Transcript) -> FileSignature:
    """Of the file together with those that hold a part of it. Raises OSError."""
    stats = transcript.source.stats(transcript.path)
    return FileSignature(
        sum(stat.st_size for stat in stats),
        max(stat.st_mtime_ns for stat in stats),
        # Not the others': as root, SQLite sets the owner of a log even to read it.
        stats[0].st_ctime_ns,
        stats[0].st_ino,
    )


def exclusions_id(job: Job) -> str:
    return derived_key("entries", *job.settings.exclude)


def is_unchanged(signature: FileSignature, seen: SeenFile | None, job: Job) -> bool:
    if not seen or job.thorough:
        return False
    if seen.signature.excluded_by:
        signature = structs.replace(signature, excluded_by=exclusions_id(job))
    return seen.signature == signature
