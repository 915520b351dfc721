"""One question's way to everything that is not an episode."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from khipumaq.app.asking import Question
from khipumaq.errors import NotFoundError
from khipumaq.knowledge import notes
from khipumaq.knowledge.asker import Project, scope_name
from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.knowledge.ledger import Claim
from khipumaq.knowledge.repository import Repository
from khipumaq.knowledge.subjects import without_top
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.text import one_line

KEY_KINDS = ("note:", "commit:", "file:", "claim:")
_MAX_PROBLEMS = 3

InScope = Callable[[Project], bool]


def scope_test(scope: str | None, question: Question) -> InScope:
    """Return the test of whether a project is in the scope. It need not have an episode yet."""
    if not (name := scope_name(scope)):
        return lambda project: True
    named = [Project(*pair) for pair in question.projects.named(name)]
    return lambda project: project.is_called(name) or any(map(project.same_as, named))


class ProjectRecords:
    def __init__(self, question: Question) -> None:
        self._question, self._stores = question, question.stores
        self.place, self.board, self.gate = (
            question.checkout,
            question.claims,
            question.claim_filter,
        )
        self.repository, self.notes = Repository(self.place), question.notes

    def read_repository(self, near: Iterable[str] = ()) -> None:
        # Without the settings, what to redact and what to exclude is not known.
        if self._stores.has_settings and not self._is_hidden(""):
            self.repository.read(self._question.context.repository_seconds, list(near))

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

    def notices(self, is_about_files: bool) -> list[Notice]:
        """Say what the repository lacks."""
        problems = self.repository.documents.problems.items()
        told = (text for path, text in problems if not self._is_hidden(posixpath.dirname(path)))
        unread = (Notice("incomplete", text) for text in islice(told, _MAX_PROBLEMS))
        return [*unread, *self.repository.notices(is_about_files)]

    def is_shown(self, entry: Entry) -> bool:
        if self._is_of_hidden_folder(entry):
            return False
        if not self.gate:
            return True
        text = f"{entry.title}\n{entry.text}"
        if entry.origin:
            text = without_top(text, entry.origin, self.place)
        return not self.gate.hides_entry(entry.project, text, self._files_of(entry))

    def entry(self, key: str) -> tuple[Entry, list[Notice]]:
        """By a key that a search gave, with notices."""
        kind, _, name = key.partition(":")
        analyzer, found = self.board.analyzer, []
        if kind == "note":
            card = self.notes.named(name)
            if card.version == notes.FORGOTTEN:
                raise NotFoundError(f"Note {card.id} has been forgotten.")
            newer = notes.body(card).superseded_by
            notices = [Notice("note", f"This note is superseded by note:{newer}.")] if newer else []
            return notes.as_entry(card, analyzer), notices
        if kind == "claim":
            found = [self._claim_entry(c) for c in self.board.live if c.id.startswith(name)]
        elif kind == "commit" and len(name) > 3:
            self.read_repository()
            found = self.repository.history.named(name, analyzer)
        elif kind == "file":
            self.read_repository()
            found = self._passage_at(*name.rpartition(":")[::2])
        if not found or self._is_of_hidden_folder(found[0]):
            raise NotFoundError(
                f"There is no {one_line(key, 80)!r} in this project now. Keys come from `search`."
            )
        return found[0], []

    def _is_of_hidden_folder(self, entry: Entry) -> bool:
        """A local-only or excluded folder may lie inside the asker's repository."""
        if not self._stores.visibility.hides_any:
            return False
        return any(self._is_hidden(posixpath.dirname(path)) for path in self._files_of(entry))

    def _is_hidden(self, folder: str) -> bool:
        return self._stores.visibility.hides_folder(self.place.top / folder)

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
        stores, place = self._stores, self.place
        if not stores.fleet or not place.privacy.has_entries:
            return False
        if in_scope(Project("", "any/other/project")):
            return False
        if in_scope(place.project):
            return place.is_private
        origins = stores.local.origins()
        return any(stores.stays_here(origin) and in_scope(Project.of(origin)) for origin in origins)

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
