"""Adds lines to a chain turn by turn, so that each turn is judged whole by where it worked."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from khipumaq.ingest.chains import ChainWriter
from khipumaq.ingest.scrub import Line
from khipumaq.model import Place
from khipumaq.sources.fields import Json, derived_key, identifier
from khipumaq.sources.trail import (
    FOLDERS_RECORD,
    LEFT_OUT_RECORD,
    MAX_PATH,
    NOWHERE,
    Gap,
    Move,
    Role,
)

# A longer turn is judged in pieces, as is one that is still under way.
_MAX_HELD_BYTES = 8 * 2**20

Checkpoint = TypeVar("Checkpoint")


def own_line(record: Json) -> Line:
    """Make a line of khipumaq's own, from text that is already redacted."""
    data = msgspec.json.encode(record)
    return Line(0, msgspec.json.decode(data), data)


class Turns:
    """One reading of one chain. It may begin and end in the middle of a turn."""

    def __init__(
        self,
        chain: ChainWriter,
        locate: Callable[[str], Place],
        is_excluded: Callable[[Place], bool],
    ) -> None:
        self._chain, self._parser = chain, chain.parser
        self._locate, self._is_excluded = locate, is_excluded
        # What the prompts that were left out are called in the client's prompt history.
        self.twins: list[str] = []

    def add(self, items: Iterable[Line | Checkpoint]) -> Iterator[Checkpoint]:
        """Add the lines, and yield each checkpoint once the lines before it are in the chain."""
        role_of = self._parser.role
        held: list[Line | Checkpoint] = []
        # Where in `held` the next turn may have begun.
        lead_in: int | None = None
        size, has_work, is_new = 0, True, False
        for item in items:
            if not isinstance(item, Line):
                held.append(item)
                continue
            role = role_of(item.record)
            if role is Role.LEAD_IN:
                lead_in = len(held) if lead_in is None else lead_in
            elif role is Role.WORK:
                lead_in, has_work = None, True
            elif role:
                if has_work:
                    at = len(held) if lead_in is None else lead_in
                    yield from self._turn(held[:at], is_new)
                    held, size, is_new = held[at:], 0, True
                lead_in, has_work = None, role is Role.PROMPT
            held.append(item)
            size += len(item.data) + sum(len(each.data) for each in item.attachments)
            if size > _MAX_HELD_BYTES:
                yield from self._turn(held, is_new)
                held, lead_in, size, is_new = [], None, 0, False
        yield from self._turn(held, is_new)

    def _turn(self, items: list[Line | Checkpoint], is_new: bool) -> Iterator[Checkpoint]:
        records = [item.record for item in items if isinstance(item, Line)]
        excluded: tuple[Place, ...] = ()
        if records:
            folders, cwd = self._folders(records, is_new)
            self._announce(folders, records)
            if excluded := tuple(filter(self._is_excluded, self._parser.trail.here)):
                self._leave_out(records, excluded, cwd, is_new)
        for item in items:
            if not isinstance(item, Line):
                yield item
            elif not excluded:
                self._chain.add(item)

    def _folders(self, records: list[Json], is_new: bool) -> tuple[set[str], str]:
        """Return the turn's folders, and the one that the session is in after it."""
        trail = self._parser.trail
        folders = set() if is_new else {place.cwd for place in trail.here}
        cwd, names_cwd, last = trail.cwd, False, NOWHERE
        for named in map(self._parser.folders, records):
            if named is not NOWHERE and named != last:
                folders.update(named.all(cwd))
                cwd, names_cwd, last = named.cwd or cwd, names_cwd or bool(named.cwd), named
        if cwd and not names_cwd:
            folders.add(cwd[:MAX_PATH])
        return folders, cwd

    def _announce(self, folders: set[str], records: list[Json]) -> None:
        trail, start = self._parser.trail, self._chain.position.chain.origin.start
        if not folders or folders == ({place.cwd for place in trail.here} or {start.cwd}):
            return
        places = tuple(start if f == start.cwd else self._locate(f) for f in sorted(folders))
        known = [start, *(visit.place for visit in trail.visits)]
        if not all(any(old.implies(place) for old in known) for place in places):
            # The turns before this one can then be shared without it.
            self._chain.cut()
        move = Move(places, self._first_time(records))
        self._chain.add(own_line({"type": FOLDERS_RECORD, "move": move}))

    def _leave_out(
        self, records: list[Json], excluded: tuple[Place, ...], cwd: str, is_new: bool
    ) -> None:
        parser, since = self._parser, self._first_time(records)
        until = max(since, *map(parser.time_of, records))
        ids = (identifier(r.get("uuid") or r.get("id")) for r in records)
        own_id = next(filter(None, ids), f"{parser.session_id} {len(parser.trail.gaps)}")
        gap = Gap(derived_key("left out", since, own_id), since, until, excluded)
        last = parser.trail.gaps[-1] if parser.trail.gaps else None
        if last and not is_new and parser.ts <= last.until:
            gap = Gap(last.key, last.since, until, tuple(dict.fromkeys(last.places + excluded)))
        self.twins += filter(None, map(parser.twin_of, records))
        for record in parser.stand_ins(records):
            self._chain.add(own_line(record))
        self._chain.add(own_line({"type": LEFT_OUT_RECORD, "gap": gap, "cwd": cwd}))

    def _first_time(self, records: list[Json]) -> str:
        return next(filter(None, map(self._parser.time_of, records)), self._parser.ts)
