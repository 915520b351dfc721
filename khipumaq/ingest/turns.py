"""Adds lines to a chain turn by turn, so that each turn is judged whole by where it worked."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

import msgspec

from khipumaq import times
from khipumaq.clients.fields import identifier
from khipumaq.clients.scrub import Line
from khipumaq.clients.trail import (
    FOLDERS_RECORD,
    LEFT_OUT_RECORD,
    NOWHERE,
    Folders,
    Gap,
    Move,
    Role,
)
from khipumaq.ingest.chains import ChainWriter
from khipumaq.model import Json, Place, derived_key, new_places

# A longer turn is judged in pieces, as is one that is still under way.
_MAX_HELD_BYTES = 8 * 2**20
# How many turns are held while a prompt that was typed in one of them waits for its own.
_MAX_HELD_TURNS = 8

Checkpoint = TypeVar("Checkpoint")
# A turn's lines, and whether it begins with them.
Turn = tuple[list[Line | Checkpoint], bool]


class FolderRules(NamedTuple):
    """What the disk, the store and the settings say about a turn's folders."""

    locate: Callable[[str], Place]
    # By a record's lasting id, the places for which another file's copy of it was left out.
    places_of_original: Callable[[str], Iterable[Place]]
    is_excluded: Callable[[Place], bool]
    # Excluded or local-only. None where no place is.
    is_private: Callable[[Place], bool] | None


def own_line(record: Json) -> Line:
    """Make a line of khipumaq's own, from text that is already redacted."""
    data = msgspec.json.encode(record)
    return Line(0, msgspec.json.decode(data), data)


def _just_before(ts: str) -> str:
    with suppress(OverflowError):
        return times.stamp(datetime.fromisoformat(ts) - timedelta(milliseconds=1))
    return ts


class Turns:
    """One reading of one chain. It may begin and end in the middle of a turn."""

    def __init__(self, chain: ChainWriter, rules: FolderRules, left_out: set[str]) -> None:
        """Take `left_out`, which gains the key of each mark that is made."""
        self._chain, self._parser, self._rules = chain, chain.parser, rules
        self._left_out = left_out
        self._parser.start_in(chain.position.chain.origin.cwd)
        # What the prompts that were left out are called in the client's prompt history.
        self.twins: list[str] = []

    def add(
        self, items: Iterable[Line | Checkpoint], may_wait: bool = False
    ) -> Iterator[Checkpoint]:
        """Add the lines, and yield each checkpoint once the lines before it are in the chain.

        With `may_wait`, a last turn is left for another reading if it may yet turn out to have
        left an excluded folder.
        """
        for turn, is_new in self._with_own_prompts(self._split(items, may_wait)):
            yield from self._turn(turn, is_new)

    def _with_own_prompts(self, turns: Iterable[Turn[Checkpoint]]) -> Iterator[Turn[Checkpoint]]:
        """Move a prompt that was queued in a shared turn into the private one that takes it."""
        held: list[Turn[Checkpoint]] = []
        queued: list[tuple[list[Line | Checkpoint], Line]] = []
        for turn, is_new in turns:
            if queued and self._is_private(turn):
                for earlier, line in queued:
                    earlier[:] = [item for item in earlier if item is not line]
                turn[:0], queued = [line for _, line in queued], []
            for item in turn if self._rules.is_private else ():
                if isinstance(item, Line) and (change := self._parser.queue_change(item.record)):
                    queued = [*queued, (turn, item)] if change > 0 else queued[-change:]
            held.append((turn, is_new))
            if not queued or len(held) > _MAX_HELD_TURNS or self._is_private(turn):
                yield from held
                held, queued = [], []
        yield from held

    def _is_private(self, items: list[Line | Checkpoint]) -> bool:
        records = [item.record for item in items if isinstance(item, Line)]
        folders, _ = self._folders(records, is_new=True)
        places = (*map(self._rules.locate, folders), *self._places_of_originals(records))
        return bool(self._rules.is_private and any(map(self._rules.is_private, places)))

    def _split(
        self, items: Iterable[Line | Checkpoint], may_wait: bool
    ) -> Iterator[Turn[Checkpoint]]:
        trail = self._parser.trail
        held: list[Line | Checkpoint] = []
        # Where in `held` the next turn may have begun.
        lead_in: int | None = None
        size, has_work, is_new, cwd = 0, not trail.awaits_work, False, trail.cwd
        for item in items:
            if not isinstance(item, Line):
                held.append(item)
                continue
            role = self._parser.role(item.record)
            if role is Role.LEAD_IN and (named := self._parser.folders(item.record).cwd):
                role, cwd = Role.LEAD_IN if named == cwd else Role.OPENING, named
            if role is Role.LEAD_IN:
                lead_in = len(held) if lead_in is None else lead_in
            elif role is Role.WORK:
                lead_in, has_work = None, True
            elif role:
                if has_work:
                    at = len(held) if lead_in is None else lead_in
                    yield held[:at], is_new
                    held, size, is_new = held[at:], 0, True
                lead_in, has_work = None, role is Role.PROMPT
            held.append(item)
            size += len(item.data) + sum(len(each.data) for each in item.attachments)
            if size > _MAX_HELD_BYTES:
                yield held, is_new
                held, lead_in, size, is_new = [], None, 0, False
        if not (may_wait and is_new and self._is_in_doubt(held)):
            yield held, is_new
            trail.awaits_work = not has_work

    def _is_in_doubt(self, items: list[Line | Checkpoint]) -> bool:
        parser = self._parser
        if any(parser.folders(item.record).cwd for item in items if isinstance(item, Line)):
            return False
        here = (place for place in parser.trail.here if place.cwd == parser.trail.cwd)
        return any(map(self._rules.is_excluded, here))

    def _turn(self, items: list[Line | Checkpoint], is_new: bool) -> Iterator[Checkpoint]:
        records = [item.record for item in items if isinstance(item, Line)]
        excluded: tuple[Place, ...] = ()
        if records:
            trail = self._parser.trail
            folders, cwd = self._folders(records, is_new)
            if is_new or not trail.turn_began:
                trail.turn_began = self._first_time(records)
            # Just before it, to take in a prompt that is already stored.
            since = trail.turn_began if is_new else _just_before(trail.turn_began)
            self._announce(folders, self._places_of_originals(records), since)
            if excluded := tuple(filter(self._rules.is_excluded, trail.here)):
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
            folders.update(Folders(cwd).all(cwd))
        return folders, cwd

    def _places_of_originals(self, records: list[Json]) -> list[Place]:
        """Return where a fork's copied records were first written.

        Claude Code puts the fork's folder in each.
        """
        ids = filter(None, map(self._parser.lasting_id, records)) if self._rules.is_private else ()
        return list(dict.fromkeys(p for each in ids for p in self._rules.places_of_original(each)))

    def _announce(self, folders: set[str], copied: list[Place], since: str) -> None:
        trail, start = self._parser.trail, self._chain.position.chain.origin.start
        located = {place.cwd: place for place in copied} | {start.cwd: start}
        folders = folders.union(place.cwd for place in copied)
        # A session that names no folder is back at its start, wherever that is.
        folders = folders or ({start.cwd} if self._parser.stays_put else folders)
        if not folders or folders == ({place.cwd for place in trail.here} or {start.cwd}):
            return
        places = tuple(located.get(f) or self._rules.locate(f) for f in sorted(folders))
        known = [start, *(visit.place for visit in trail.visits)]
        if any(new_places(known, places)):
            # The turns before this one can then be shared without it.
            self._chain.cut()
        self._chain.add(own_line({"type": FOLDERS_RECORD, "move": Move(places, since)}))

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
        lasting = list(filter(None, map(parser.lasting_id, records)))
        self._chain.add(own_line({"type": LEFT_OUT_RECORD, "gap": gap, "cwd": cwd, "ids": lasting}))
        self._left_out.add(gap.key)

    def _first_time(self, records: list[Json]) -> str:
        own = (record for record in records if not self._parser.queue_change(record))
        return next(filter(None, map(self._parser.time_of, own)), self._parser.ts)
