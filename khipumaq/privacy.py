"""Which records and folders `exclude`, `local_only` and `share` cover.

It judges what is stored, so an entry also covers what was read before the entry was written.
"""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from khipumaq.clients.projects import identify, possible_checkouts
from khipumaq.clients.table import CLIENTS, main_source, source_for
from khipumaq.config import Settings
from khipumaq.config.entries import Entry, is_to_share, matches, names_of, near_miss
from khipumaq.marks import MARK_START
from khipumaq.model import Origin, Place, Session, derived_key
from khipumaq.notices import Notice
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.system.paths import is_temporary
from khipumaq.text import counted

# Among a note's places, it says that its session is kept from the team for another reason.
UNSHARED_SESSION = Place("(unshared)", "(unshared)")


def place_of(folder: str, home: Path) -> Place:
    """Find out from the disk which project a folder belongs to."""
    return Place(folder, *identify(folder, "", home))


def match_note(entry: Entry) -> str:
    """Name the note by which the store remembers that an entry has kept something out."""
    return f"exclude#{derived_key(*entry.patterns)}"


class Selection:
    """The places that one list of patterns names."""

    def __init__(self, patterns: Sequence[str], settings: Settings) -> None:
        self._patterns, self._settings = patterns, settings
        self._judged: dict[Place, bool] = {}

    def names(self, place: Place) -> bool:
        """Whether a pattern names this place."""
        if not self._patterns:
            return False
        if place not in self._judged:
            names = _names(place, self._settings.dirs.home)
            self._judged[place] = matches(names, self._patterns) or (
                any(MARK_START in name for name in names) and matches(names, self._redacted)
            )
        return self._judged[place]

    @cached_property
    def _redacted(self) -> list[str]:
        """Return the rule's name as redaction would store it, since the name itself may be
        redacted.
        """
        from khipumaq.redaction import Redactor

        redacted = map(Redactor(self._settings).text, self._patterns)
        return [pattern.replace(MARK_START, f"[[]{MARK_START[1:]}") for pattern in redacted]

    def covers(self, origin: Origin) -> bool:
        """Whether the session began in a place that is named, or may have."""
        if not self._patterns or self.names(origin.start):
            return bool(self._patterns)
        if origin.cwd:
            return False
        if origin.client not in CLIENTS or main_source(origin.client).project:
            return False
        if not origin.imported:
            # Its transcript has not named a folder, or not yet, so it may be of any project.
            return True
        path = Path(origin.source_file.replace("\\", "/"))
        source = source_for(origin.client, path)
        return bool(origin.source_file) and source.may_be_in_projects(path, self._patterns)


def _names(place: Place, home: Path) -> set[str]:
    return names_of(place_of(place.cwd, home) if place.cwd and not place.project else place, home)


class NearMiss(NamedTuple):
    """An entry that names nothing on this machine, and the name that it may have meant."""

    entry: Entry
    name: str


class Privacy:
    """Says what stays on this machine, and what is hidden even here.

    A project that an entry misses by one slip is held back: it is treated as that entry would
    have it, but is still stored. Finding those takes the local store, which is opened if it is
    needed and not given.
    """

    def __init__(self, settings: Settings, local: SqliteStore | None = None) -> None:
        self._settings, self._local, self._home = settings, local, settings.dirs.home
        self.exclude = Selection(settings.exclude, settings)
        self._local_only = Selection(settings.local_only, settings)
        self._unrelated = Selection(settings.unrelated, settings)
        self._slips: dict[Place, list[NearMiss]] = {}
        # False on most machines, where nothing need be asked.
        self.has_entries = bool(settings.exclude or settings.local_only)

    def is_local_only(self, origin: Origin) -> bool:
        """Whether a record must stay on this machine. So must all that is excluded."""
        if not self.has_entries:
            return False
        places = (origin.start, *origin.current, *origin.earlier)
        if any(map(self.keeps_here, places)) or self._local_only.covers(origin):
            return True
        return self.is_excluded(origin)

    def is_excluded(self, origin: Origin) -> bool:
        """Whether a record is hidden, as its session began or its turn ran in an excluded place.

        It includes what is only held back or in doubt, so it is no ground for deleting a record.
        """
        if not self._settings.exclude:
            return False
        if any(map(self._hides, (origin.start, *origin.current))):
            return True
        return origin.imported and self.exclude.covers(origin)

    def is_too_early(self, ts: str) -> bool:
        """Whether what began at this time must stay, wherever it was done."""
        return False

    def keeps_whole(self, session: Session) -> bool:
        """Whether all of a session must stay, wherever it was done."""
        return False

    def is_local_only_folder(self, folder: Path) -> bool:
        return self.has_entries and self.keeps_here(place_of(str(folder), self._home))

    def is_excluded_folder(self, folder: Path) -> bool:
        return self.has_entries and self._hides(place_of(str(folder), self._home))

    def keeps_here(self, place: Place) -> bool:
        """Whether what is done in this place must stay on this machine."""
        return self._is_named(place) or bool(self._slips_of(place))

    @property
    def fingerprint(self) -> str:
        """Changes when something that was kept here may have to be sent."""
        return derived_key(*self.kept_patterns)

    @property
    def kept_patterns(self) -> tuple[str, ...]:
        """The patterns that keep a project here, with the names that are held back."""
        held = sorted({slip.name for slip in self._all_slips()}) if self.has_entries else ()
        return *self._settings.local_only, *self._settings.exclude, *held

    def notices(self) -> list[Notice]:
        """Name the entries that look mistaken, and say how to settle each."""
        path, slips = self._settings.dirs.config_file, self._all_slips()
        found = [
            f"`{entry.key}` names {entry.written}, which matches no session here but is close to"
            f" {name}. So {name} is held back: it is stored, but"
            f" {'neither shown nor' if entry.setting == 'exclude' else 'not'} sent to the fleet."
            f" If you meant it, correct the entry in {path}; if not, add `unrelated = {name}`"
            " under [sources]."
            for entry, name in slips
        ]
        near = {slip.entry for slip in slips}
        # A list that is managed for a whole fleet names projects that most machines lack.
        found += [
            f"`{entry.key}` names {entry.written}, which matches no session on this machine so"
            f" far. If it should, correct it in {path}: write a project's name, `owner/name` or a"
            " folder."
            for entry in self._unmatched
            if entry not in near and entry.key == entry.setting
        ]
        found += [
            f"`{whole.key}` names {whole.written}, which is one project here. Each of its words"
            f" counts as an entry too, unless you put it in quotes in {path}."
            for whole in dict.fromkeys(entry.whole for entry in self._settings.entries)
            if whole and self._has_matched(whole)
        ]
        found += [
            f"`{entry.key}` names {entry.written}, which here is only a folder inside the project"
            f" {place.project}. If you meant that, write {place.cwd} in {path}; if not, write the"
            " whole path of the folder that you meant."
            for entry in self._settings.entries
            if entry.key in ("exclude", "local_only") and (place := self._only_inside(entry))
        ]
        return [Notice("settings", text) for text in found]

    def _only_inside(self, entry: Entry) -> Place | None:
        """Return a place that a bare name matches, if all such lie within other projects."""
        if any("/" in pattern for pattern in entry.patterns):
            return None
        with self._store() as store:
            if store.seen(match_note(entry)):
                return None
        names = Selection(entry.patterns, self._settings).names
        places = sorted(filter(names, self._places), key=lambda place: len(place.cwd))
        tops = (structs.replace(p, cwd=place_of(p.cwd, self._home).checkout) for p in places)
        return None if any(map(names, tops)) else next(iter(places), None)

    def _is_named(self, place: Place) -> bool:
        return self._local_only.names(place) or self.exclude.names(place)

    def _hides(self, place: Place) -> bool:
        if self.exclude.names(place):
            return True
        return any(slip.entry.setting == "exclude" for slip in self._slips_of(place))

    def _slips_of(self, place: Place) -> list[NearMiss]:
        if not self._unmatched:
            return []
        if place not in self._slips:
            is_settled = self._is_named(place) or self._unrelated.names(place)
            names = set() if is_settled else _names(place, self._home)
            near = (NearMiss(entry, near_miss(entry, place, names)) for entry in self._unmatched)
            self._slips[place] = [
                slip
                for slip in (near if names else ())
                if slip.name and not matches([slip.name], self._settings.unrelated)
            ]
        return self._slips[place]

    def _all_slips(self) -> list[NearMiss]:
        places = self._places if self._unmatched else ()
        slips = {slip for place in places for slip in self._slips_of(place)}
        return sorted(slips, key=lambda slip: (slip.entry.key, slip.entry.written, slip.name))

    def _store(self) -> AbstractContextManager[SqliteStore]:
        return nullcontext(self._local) if self._local else open_store(self._settings.dirs.store)

    @cached_property
    def _places(self) -> set[Place]:
        """Every place that a stored session worked in."""
        with self._store() as store:
            return {p for o in store.origins() for p in (o.start, *o.current, *o.earlier)}

    @cached_property
    def _unmatched(self) -> list[Entry]:
        """The entries that name neither a folder on disk nor a place that a session worked in."""
        entries = (entry for entry in self._settings.entries if entry.setting != "unrelated")
        return [entry for entry in entries if not self._has_matched(entry)]

    def _has_matched(self, entry: Entry) -> bool:
        folders = (pattern.rstrip("/*") for pattern in entry.patterns)
        if any(folder.startswith("/") and os.path.isdir(folder) for folder in folders):
            return True
        with self._store() as store:
            if store.seen(match_note(entry)):
                return True
        return any(map(Selection(entry.patterns, self._settings).names, self._places))


class Unshared(Privacy):
    """The same rules for what the team may read. Here all is local-only that is not shared."""

    def __init__(self, settings: Settings, local: SqliteStore | None = None) -> None:
        super().__init__(settings, local)
        self.has_entries = True
        self._named: dict[Place, bool] = {}

    def is_local_only(self, origin: Origin) -> bool:
        is_shared = self.names(origin.start) and self._is_the_persons(origin)
        return not is_shared or super().is_local_only(origin)

    def is_too_early(self, ts: str) -> bool:
        return ts < self._settings.share_since

    def keeps_whole(self, session: Session) -> bool:
        return self.is_too_early(session.started) or session.session_id in self.quoting

    @cached_property
    def quoting(self) -> set[str]:
        """The sessions that were handed private text before their project was shared."""
        with self._store() as store:
            return set(store.push_state().quoting)

    def is_local_only_folder(self, folder: Path) -> bool:
        return self.keeps_here(place_of(str(folder), self._home))

    def keeps_here(self, place: Place) -> bool:
        is_open = place != UNSHARED_SESSION and (self.names(place) or self._is_by_the_way(place))
        return super().keeps_here(place) or not is_open

    def names(self, place: Place) -> bool:
        """Whether `share` names this place."""
        if place not in self._named:
            found = place_of(place.cwd, self._home) if place.cwd and not place.project else place
            self._named[place] = is_to_share(found, self._settings.share, self._home)
        return self._named[place]

    @property
    def fingerprint(self) -> str:
        settings = self._settings
        if not settings.share:
            return ""
        return derived_key(
            super().fingerprint, settings.person, settings.share_since, *settings.share
        )

    def notices(self) -> list[Notice]:
        """Name the entries that share nothing. A list that is managed for a fleet has many."""
        found = [
            f"`share` names {entry.written}, which matches no session on this machine so far."
            f" If it should, correct it in {self._settings.dirs.config_file}."
            for entry in self._settings.shared_entries
            if entry.key == "share"
            and not any(is_to_share(place, entry.patterns, self._home) for place in self._starts)
        ]
        if self.quoting:
            found.append(
                f"Kept from the team: {counted(len(self.quoting), 'session')} in which khipumaq"
                " answered from your private projects, before that work was shared."
            )
        return [Notice("settings", text) for text in found]

    def _is_by_the_way(self, place: Place) -> bool:
        """Whether it is no project of its own, but a temporary folder or one inside shared work."""
        folder = Path(place.cwd)
        if place.repository or not place.cwd:
            return False
        if any(os.path.exists(top / ".git") for top in possible_checkouts(folder, self._home)):
            return False
        return is_temporary(folder) or any(map(folder.is_relative_to, self._shared_folders))

    def _is_the_persons(self, origin: Origin) -> bool:
        """Whether it is not someone else's, as what came with a snapshot may be."""
        is_named = self._settings.is_own_name(origin.person)
        return is_named or (origin.host, origin.machine_id) == self._settings.machine

    @cached_property
    def _starts(self) -> set[Place]:
        with self._store() as store:
            return {origin.start for origin in store.origins()}

    @cached_property
    def _shared_folders(self) -> set[str]:
        return {place.cwd for place in self._starts if place.cwd and self.names(place)}
