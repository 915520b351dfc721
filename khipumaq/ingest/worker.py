"""Reads transcripts and commits them, several to a transaction."""

from collections import Counter
from collections.abc import Callable, Sequence

from khipumaq.events import EventLog
from khipumaq.ingest.follow import Follower, chain_name
from khipumaq.ingest.job import Job, Report, Transcript
from khipumaq.ingest.keys import StoredKeys
from khipumaq.ingest.scrub import Scrubber
from khipumaq.ingest.strands import StrandReader
from khipumaq.model import Origin, Problem
from khipumaq.redaction import Redactor
from khipumaq.sources.bundle import Bundle
from khipumaq.store.local import Reading
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite import SqliteStore

# Of transcript for each commit. Larger is faster, and holds the write lock longer.
COMMIT_BYTES = 16 * 2**20
_MAX_ATTEMPTS = 50


class Worker:
    """One for each process that ingests."""

    def __init__(self, job: Job, store: SqliteStore, on_progress: Callable[[int], None]) -> None:
        self._job, self._store, self._on_progress = job, store, on_progress
        self._scrubber = Scrubber(Redactor(job.settings, learn=not job.dry_run))
        self._keys = StoredKeys(store, self._scrubber.redactor, self._commit)
        self._events = EventLog(job.settings.places.event_log)
        self._pending: list[Reading] = []
        self._pending_bytes = 0
        self._would_add: set[str] = set()

    def ingest(self, transcripts: Sequence[Transcript]) -> Report:
        self._report = report = Report()
        self._added: Counter[str] = Counter()
        # Each with the kind of its event, by the path of its readings.
        self._origins: dict[str, tuple[Origin, str]] = {}
        self._read: set[Transcript] = set()
        for _ in range(_MAX_ATTEMPTS):
            # Paths on which another process got ahead, to be taken up from where it stopped.
            self._overtaken: set[str] = set()
            paths = self._pass(transcripts)
            transcripts = [t for t in transcripts if not self._overtaken.isdisjoint(paths[t])]
            if not transcripts:
                break
        for transcript in transcripts:
            reason = "other processes kept reading it first; the next sweep will finish it"
            report.problems.append(Problem(self._scrubber.file_name(transcript.path), 0, reason))
        report.files = len(self._read)
        if not self._job.dry_run:
            for path, (origin, kind) in self._origins.items():
                count = self._added[path]
                self._events.ingested(kind, origin.project, origin.host, origin.source_file, count)
        return report

    def _pass(self, transcripts: Sequence[Transcript]) -> dict[Transcript, list[str]]:
        """Returns the paths under which each file's chains were written."""
        paths = {}
        names = set()
        for transcript in transcripts:
            # A second file of one name is compared with the first one's chain, so that must be in.
            is_namesake = (name := chain_name(transcript)) in names
            # So must what was left out, since this file may be a fork that copies it.
            if is_namesake or transcript.is_late or any(r.batch.left_out for r in self._pending):
                self._commit()
            names.add(name)
            kind = StrandReader if isinstance(transcript.source, Bundle) else Follower
            reader = kind(
                transcript, self._job, self._store, self._scrubber, self._keys, self._on_progress
            )
            for reading in reader.readings():
                self._pending.append(reading)
                self._pending_bytes += reading.size
                if self._pending_bytes >= COMMIT_BYTES:
                    self._commit()
                if reading.path in self._overtaken:
                    break
            self._report.excluded += reader.excluded
            self._report.left_out_turns |= reader.left_out_turns
            if not reader.is_left_out:
                self._read.add(transcript)
            event = self._job.event_kind or _sweep_kind(transcript)
            self._origins |= {path: (origin, event) for path, origin in reader.origins.items()}
            paths[transcript] = list(reader.origins)
        self._commit()
        return paths

    def _commit(self) -> None:
        readings, self._pending, self._pending_bytes = self._pending, [], 0
        if not readings:
            return
        results = (
            map(self._pretend, readings) if self._job.dry_run else self._store.commit(readings)
        )
        for reading, written in zip(readings, results, strict=True):
            if written is None:
                self._overtaken.add(reading.path)
                continue
            open_ends = {episode.key for episode in reading.batch.episodes if not episode.response}
            self._report.open_ends |= open_ends.intersection(written.added)
            self._report.replaced.update(written.removed)
            self._report.finished_episodes += len(set(written.added) - open_ends)
            self._report.problems += reading.problems
            self._added[reading.path] += len(written.added)

    def _pretend(self, reading: Reading) -> Written:
        episodes = reading.batch.episodes
        keys = [
            e.key for e in episodes if e.key not in self._would_add and not self._store.get([e.key])
        ]
        self._would_add.update(keys)
        return Written(keys, [old for episode in episodes for old in episode.replaces])


def _sweep_kind(transcript: Transcript) -> str:
    if transcript.client == "cowork":
        return "cowork"
    client = transcript.client.removesuffix("-code")
    return f"sweep-windows-{client}" if transcript.windows else f"sweep-{client}"
