"""One question's way to everything that is not an episode."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from khipumaq.errors import NotFoundError
from khipumaq.knowledge import notes
from khipumaq.knowledge.asker import Project, Whereabouts
from khipumaq.knowledge.board import Board
from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.knowledge.gate import Gate
from khipumaq.knowledge.ledger import Claim
from khipumaq.knowledge.notes import Notes
from khipumaq.knowledge.repository import Repository
from khipumaq.knowledge.subjects import without_top
from khipumaq.model import Origin
from khipumaq.search.reach import Reach
from khipumaq.text import one_line

KEY_KINDS = ("note:", "commit:", "file:", "claim:")
_MAX_PROBLEMS = 3

InScope = Callable[[Project], bool]


class Inquiry:
    def __init__(
        self, reach: Reach, place: Whereabouts, now: datetime, question: str, override_reason: str
    ) -> None:
        self.reach, self.place, self.now = reach, place, now
        self.board = Board(reach, place, now).read()
        self.gate = Gate(self.board, question, override_reason)
        self.repository = Repository(place)
        self.notes = Notes(reach, place)

    def read_repository(self, seconds: float, near: Iterable[str] = ()) -> None:
        # Without the settings, what to redact and what to exclude is not known.
        if self.reach.has_settings and not self._is_hidden(""):
            self.repository.read(seconds, list(near))

    def gather(self, wanted: Wanted, in_scope: InScope) -> list[RankedEntry]:
        """The best first, claimed or not. The repository counts if it has been read."""
        cards = self.notes.matching(wanted, self._is_private(in_scope))
        entries = [notes.as_entry(card, wanted.analyzer) for card in cards]
        entries += map(self._claim_entry, self.board.live)
        entries = [entry for entry in entries if in_scope(entry.project)]
        if in_scope(self.place.project):
            entries += self.repository.documents.entries
            entries += self.repository.history.mentioning(wanted)
        found = wanted.rank(entries)
        # The store knows better than an exported file what still stands.
        known = self.notes.known([each.entry.exported for each in found if each.entry.exported])
        known |= self.board.ids
        return [each for each in found if each.entry.exported not in known]

    def notices(self, is_about_files: bool) -> list[str]:
        """Say what the repository lacks."""
        problems = self.repository.documents.problems.items()
        told = (text for path, text in problems if not self._is_hidden(posixpath.dirname(path)))
        return [*islice(told, _MAX_PROBLEMS), *self.repository.notices(is_about_files)]

    def shown(self, entry: Entry) -> bool:
        if self._is_of_hidden_folder(entry):
            return False
        if not self.gate:
            return True
        text = f"{entry.title}\n{entry.text}"
        if entry.origin:
            text = without_top(text, entry.origin, self.place)
        return not self.gate.hides_entry(entry.project, text, self._files_of(entry))

    def entry(self, key: str, seconds: float) -> tuple[Entry, list[str]]:
        """By a key that a search gave, with notices."""
        kind, _, name = key.partition(":")
        analyzer, found = self.board.analyzer, []
        if kind == "note":
            card = self.notes.named(name)
            if card.version == notes.FORGOTTEN:
                raise NotFoundError(f"Note {card.id} has been forgotten.")
            newer = notes.body(card).superseded_by
            notices = [f"This note is superseded by note:{newer}."] if newer else []
            return notes.as_entry(card, analyzer), notices
        if kind == "claim":
            found = [self._claim_entry(c) for c in self.board.live if c.id.startswith(name)]
        elif kind == "commit" and len(name) > 3:
            self.read_repository(seconds)
            found = self.repository.history.named(name, analyzer)
        elif kind == "file":
            self.read_repository(seconds)
            found = self._passage_at(*name.rpartition(":")[::2])
        if not found or self._is_of_hidden_folder(found[0]):
            raise NotFoundError(
                f"There is no {one_line(key, 80)!r} in this project now. Keys come from `search`."
            )
        return found[0], []

    def _is_of_hidden_folder(self, entry: Entry) -> bool:
        """A local-only or excluded folder may lie inside the asker's repository."""
        if not self.reach.visibility.hides_any:
            return False
        return any(self._is_hidden(posixpath.dirname(path)) for path in self._files_of(entry))

    def _is_hidden(self, folder: str) -> bool:
        return self.reach.visibility.hides_folder(self.place.top / folder)

    def _files_of(self, entry: Entry) -> Sequence[str]:
        return self.repository.history.paths_of(entry) if entry.kind == "commit" else entry.paths

    def _passage_at(self, path: str, line: str) -> list[Entry]:
        with suppress(ValueError):
            return [
                entry
                for entry in self.repository.documents.entries
                if entry.paths == (path,) and 0 <= int(line) - entry.line <= entry.text.count("\n")
            ]
        return []

    def _is_private(self, in_scope: InScope) -> bool:
        """Whether the question is only about projects that the fleet store must not hear of."""
        fleet, place = self.reach.fleet, self.place
        if not fleet or not place.privacy.has_entries:
            return False
        if in_scope(Project("", "any/other/project")):
            return False
        if in_scope(place.project):
            return place.is_private
        origins = self.reach.unfiltered.origins()
        return any(fleet.is_private(origin) and in_scope(Project.of(origin)) for origin in origins)

    def _claim_entry(self, claim: Claim) -> Entry:
        holder = claim.holder
        return Entry(
            kind="claim",
            key=f"claim:{claim.id}",
            source=f"claimed by {holder.name} on {holder.host} until {claim.until[11:16]} UTC",
            project=claim.project,
            text=claim.subject,
            ts=claim.since,
            terms=self.board.analyzer.indexed(claim.subject),
            origin=Origin(holder.client, holder.person, holder.host, "", ""),
        )
