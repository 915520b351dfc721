"""What `check` finds, and checking this machine's store: the file, the archive, and the rest."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from khipumaq.check.rebuilding import require_parser
from khipumaq.errors import DamagedError, StoreError
from khipumaq.forget.choosing import sessions_of
from khipumaq.ingest.replay import Replay
from khipumaq.ingest.upgrading import upgrade
from khipumaq.model import Episode, Origin
from khipumaq.progress import Progress
from khipumaq.results import Answer, Result
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore, explained, open_store, scratch_store
from khipumaq.system.paths import Dirs

_READER_SECONDS = 2


class Remedy(Enum):
    # Make the episodes and the index again from the archive.
    REINDEX = "reindex"
    # Make a new store from what is left of this one, and from its backup.
    REBUILD = "rebuild"
    # Finish what a `forget` began.
    FORGET = "forget"
    # Copy to the backup again what is damaged there.
    BACK_UP = "back up"
    # Send this machine's record to the fleet store again.
    RESEND = "resend"
    # Only the person can tell which store is right.
    DECIDE = "decide"


class FindingView(Result):
    area: str
    detail: str
    session_id: str | None
    key: str | None


class Checked(Answer):
    ok: bool
    episodes: int
    files: int
    # How many episodes were compared with the fleet's copies.
    compared: int
    problems: list[FindingView]
    repaired: list[FindingView]
    # Where the damaged store was kept. None unless a rebuild may have lost something.
    set_aside: str | None


class Finding(NamedTuple):
    # `store`, `archive`, `episodes`, `backup` or `fleet`.
    area: str
    detail: str
    remedy: Remedy
    session_id: str = ""
    key: str = ""

    @property
    def view(self) -> FindingView:
        return FindingView(self.area, self.detail, self.session_id or None, self.key or None)


def plain(origin: Origin) -> tuple[str, ...]:
    """Return the origin's owner and project, without what merging with an outline changes."""
    whose = (origin.client, origin.person, origin.host, origin.machine_id, origin.source_file)
    return (*whose, origin.project, origin.repository, origin.cwd)


def check_local(dirs: Dirs, progress: Progress) -> tuple[list[Finding], dict[str, int]]:
    """Check this machine's store. It changes nothing, but finishes a purge and an upgrade."""
    findings: list[Finding] = []
    counts = {"episodes": 0, "files": 0}
    try:
        with open_store(dirs.store) as local, scratch_store() as fresh:
            with local.snapshot():
                faults = local.inspection.file_faults(fresh.inspection)
            findings += (Finding("store", fault, Remedy.REBUILD) for fault in faults)
            if not faults:
                # What is left all the same is reported below.
                with suppress(StoreError), explained(dirs.store):
                    local.purge(_READER_SECONDS)
                    if dirs.store.exists():
                        upgrade(local)
                with local.snapshot():
                    findings += _LocalCheck(local, fresh, counts).run(progress)
            if not findings and not local.inspection.is_index_whole():
                findings.append(Finding("store", "The index is damaged.", Remedy.REBUILD))
    except DamagedError as error:
        findings.append(Finding("store", error.what, Remedy.REBUILD))
    return findings, counts


class _LocalCheck:
    def __init__(self, local: SqliteStore, fresh: SqliteStore, counts: dict[str, int]) -> None:
        self._local, self._fresh, self._counts = local, fresh, counts
        self._chains = local.chains()
        self._origins = {plain(chain.origin) for chain in self._chains}
        # The sessions whose lines are not all there, so that their episodes cannot be judged.
        self._broken: set[str] = set()

    def run(self, progress: Progress) -> list[Finding]:
        findings = list(self._archive(progress))
        findings += self._episodes()
        findings += self._sessions()
        faults = self._local.inspection.derived_faults()
        if not (findings or faults) and not self._is_index_right():
            faults.append("The index does not hold the words of the episodes.")
        findings += (Finding("store", fault, Remedy.REINDEX) for fault in faults)
        return findings + list(self._forgetting())

    def _archive(self, progress: Progress) -> Iterator[Finding]:
        self._counts["files"] = len(self._chains)
        progress.start(sum(chain.chunks for chain in self._chains))
        replay = Replay(self._fresh, progress)
        for chain in self._chains:
            require_parser(chain)
            try:
                replay.read(chain, archive.chunks_of(self._local, chain))
            except DamagedError as error:
                self._broken.update(chain.session_ids)
                yield Finding("archive", error.what, Remedy.REBUILD, *chain.session_ids[-1:])
        replay.finish()

    def _episodes(self) -> Iterator[Finding]:
        for key, stored in self._local.inspection.episodes():
            self._counts["episodes"] += 1
            made = self._fresh.episode(key)
            session_id = either.session_id if (either := made or stored) else ""
            if session_id in self._broken:
                continue
            if not made:
                # Its lines may be what was lost, so the file is kept.
                detail = f"The episode {key} is not in the archive."
                yield Finding("episodes", detail, Remedy.REBUILD, session_id, key)
            elif not stored or not self._agrees(stored, made):
                detail = f"The episode {key} is not as the archive has it."
                yield Finding("episodes", detail, Remedy.REINDEX, session_id, key)
        for key in self._fresh.inspection.every_key():
            lacking = None if self._local.has_episode(key) else self._fresh.episode(key)
            if lacking and lacking.session_id not in self._broken:
                detail = f"The episode {key} is in the archive, but missing."
                yield Finding("episodes", detail, Remedy.REINDEX, lacking.session_id, key)

    def _agrees(self, stored: Episode, made: Episode) -> bool:
        if (stored.said, stored.ts, stored.subagent) != (made.said, made.ts, made.subagent):
            return False
        # Which of two copies came first depends on the order in which their files grew.
        is_member = stored.session_id == made.session_id or any(
            member.key == stored.key for member in self._fresh.members(stored.session_id)
        )
        # A chain learns its folder from the first line that names one.
        return is_member and (plain(stored.origin) in self._origins or not stored.origin.cwd)

    def _sessions(self) -> Iterator[Finding]:
        stored = set(sessions_of(self._local))
        for session_id in sessions_of(self._fresh).keys() - self._broken:
            keys = {member.key for member in self._local.members(session_id)}
            wanted = {member.key for member in self._fresh.members(session_id)}
            if session_id not in stored or any(map(self._local.has_episode, wanted - keys)):
                detail = f"The session {session_id} is missing, or lacks some of its episodes."
                yield Finding("episodes", detail, Remedy.REINDEX, session_id)

    def _is_index_right(self) -> bool:
        return self._local.inspection.index_digest() == self._fresh.inspection.index_digest()

    def _forgetting(self) -> Iterator[Finding]:
        forgotten = {tombstone.session_id for tombstone in self._local.all_tombstones()}
        held = {each for chain in self._chains for each in chain.session_ids}
        for session_id in sorted(forgotten & held):
            detail = f"The session {session_id} was forgotten, but is there again."
            yield Finding("store", detail, Remedy.FORGET, session_id)
        if self._local.inspection.has_residue():
            detail = "Bytes of what was forgotten may still be in the store's files."
            yield Finding("store", detail, Remedy.FORGET)
