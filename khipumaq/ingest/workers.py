"""Divides the changed files into shares, which one process or several read and commit.

Each process parses and commits for itself. While one holds the write lock the others are
parsing, and no episode has to be sent between processes.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from itertools import chain
from multiprocessing.sharedctypes import Synchronized

from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.source import Bundle
from khipumaq.events import EventLog
from khipumaq.ingest.bundles import BundleReader
from khipumaq.ingest.chains import StoredKeys
from khipumaq.ingest.files import FileFollower, chain_name
from khipumaq.ingest.job import Job, Report, Transcript
from khipumaq.model import Origin, Problem
from khipumaq.redaction import Redactor
from khipumaq.store.local import FileSignature, Reading
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite import SqliteStore, explained, open_store
from khipumaq.system import memory
from khipumaq.system.processes import process_context, usable_cores, worker_pool

# Of transcript for each commit. Larger takes more memory, and holds the write lock longer.
COMMIT_BYTES = 8 * 2**20
# Less is not worth a process of its own.
_LEAST_TASK_BYTES = 2 * 2**20
_MAX_ATTEMPTS = 50

_PROGRESS_SECONDS = 0.1
_open_store = ExitStack()
# Shared with them all.
_bytes_read: "Synchronized[int]"


class Worker:
    """Reads transcripts and commits them. Each process that ingests has one."""

    def __init__(self, job: Job, store: SqliteStore, on_progress: Callable[[int], None]) -> None:
        self._job, self._store, self._on_progress = job, store, on_progress
        self._scrubber = Scrubber(Redactor(job.settings, learn=not job.dry_run))
        self._keys = StoredKeys(store, self._scrubber.redactor, self._commit)
        self._events = EventLog(job.settings.dirs.event_log)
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
        """Read the transcripts. Returns the paths under which each file's chains were written."""
        paths = {}
        names = set()
        for transcript in transcripts:
            # A second file of one name is compared with the first one's chain, so that must be in.
            is_namesake = (name := chain_name(transcript)) in names
            # So must what was left out, since this file may be a fork that copies it.
            if is_namesake or transcript.is_late or any(r.batch.left_out for r in self._pending):
                self._commit()
            names.add(name)
            kind = BundleReader if isinstance(transcript.source, Bundle) else FileFollower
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


# These exist only in a worker process, and last as long as it does.
_worker: Worker | None = None


def ingest_in_parallel(
    job: Job,
    rounds: Sequence[Sequence[Sequence[Transcript]]],
    processes: int,
    on_progress: Callable[[int], None],
) -> Report:
    """Read each round's tasks in worker processes. No store may be open in this process."""
    counter, report, shown = process_context().Value("q", 0), Report(), 0
    with (
        worker_pool(processes, partial(_share, counter)) as pool,
        open_store(job.settings.dirs.store) as store,
    ):
        for tasks in rounds:
            running = {pool.submit(_ingest, job, task) for task in tasks}
            while running:
                done, running = wait(running, _PROGRESS_SECONDS)
                for future in done:
                    report.add(future.result())
                # Waiting for the disk here spares the workers doing so while they hold the lock.
                store.checkpoint()
                read = counter.value
                on_progress(read - shown)
                shown = read
    return report


def _share(counter: "Synchronized[int]") -> None:
    global _bytes_read
    _bytes_read = counter


def _count(size: int) -> None:
    with _bytes_read.get_lock():
        _bytes_read.value += size


def _ingest(job: Job, transcripts: Sequence[Transcript]) -> Report:
    global _worker
    memory.return_free_pages()
    path = job.settings.dirs.store
    if _worker is None:
        _worker = Worker(job, _open_store.enter_context(open_store(path, create=True)), _count)
    with explained(path):
        return _worker.ingest(transcripts)


def read(
    job: Job, changed: dict[Transcript, FileSignature], on_progress: Callable[[int], None]
) -> Report:
    late = [transcript for transcript in changed if transcript.is_late]
    cores = 1 if job.dry_run else usable_cores()
    tasks = _tasks({t: signature for t, signature in changed.items() if not t.is_late}, cores)
    if (processes := min(len(tasks), cores)) > 1:
        return ingest_in_parallel(job, [tasks, [late]], processes, on_progress)
    with open_store(job.settings.dirs.store, create=not job.dry_run) as store:
        return Worker(job, store, on_progress).ingest([*chain.from_iterable(tasks), *late])


def _tasks(changed: dict[Transcript, FileSignature], cores: int) -> list[list[Transcript]]:
    """Divide the transcripts into tasks of about one commit each. The last are smaller, so that
    the workers end together.

    Older files go first, so an original is usually met before its copy. Files of one name stay
    together, shortest first, since one may continue the other.
    """
    by_name: dict[str, list[Transcript]] = {}
    for transcript in sorted(changed, key=lambda transcript: changed[transcript].modified):
        by_name.setdefault(chain_name(transcript), []).append(transcript)
    tasks: list[list[Transcript]] = []
    left, room = sum(signature.size for signature in changed.values()), 0
    for namesakes in by_name.values():
        if room <= 0:
            tasks.append([])
            room = min(COMMIT_BYTES, max(_LEAST_TASK_BYTES, left // (2 * cores)))
        tasks[-1] += sorted(namesakes, key=lambda transcript: changed[transcript].size)
        size = sum(changed[transcript].size for transcript in namesakes)
        left, room = left - size, room - size
    return tasks
