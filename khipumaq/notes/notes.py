"""What someone asked to have remembered. A note is a card, never an episode."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import msgspec
from msgspec.structs import replace

from khipumaq.errors import KhipumaqError, NotFoundError, UsageError
from khipumaq.model import FORGOTTEN_NOTE, NOTE, Batch, Card, Record, derived_key
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_note
from khipumaq.repo.checkout import Checkout
from khipumaq.results import Answer, Result
from khipumaq.search.entries import Entry, EntryQuery
from khipumaq.search.projects import Project
from khipumaq.store.protocol import EVERYTHING, Readable, Store
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.terms import Analyzer
from khipumaq.text import one_line, printable_line

if TYPE_CHECKING:
    from khipumaq.store.arango import Reader

MAX_NOTE_LENGTH = 4_000
# A card's version. Whichever machine does what first, forgetting wins.
CURRENT, SUPERSEDED, FORGOTTEN = 1, 2, FORGOTTEN_NOTE


class Body(Record, frozen=True):
    text: str = ""
    branch: str = ""
    # It is left out of the exported file.
    private: bool = False
    supersedes: str = ""
    superseded_by: str = ""
    # The top of its writer's checkout, which an export takes out of its paths.
    top: str = ""


class NoteView(Result):
    id: str
    text: str
    project: str
    branch: str | None
    person: str
    client: str
    host: str
    ts: str
    private: bool
    supersedes: str | None
    superseded_by: str | None


class Remembered(Answer):
    inline: ClassVar[str] = "note"

    note: NoteView
    # Whether the fleet store has it already.
    shared: bool


class NoteList(Answer):
    project: str
    notes: list[NoteView]


def body(card: Card) -> Body:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(card.data, type=Body)
    return Body()


def dismissal_id(key: str) -> str:
    """Return the id of the forgotten note that stands for a dismissed instruction.

    As a note it is backed up, and reaches the person's other machines.
    """
    return derived_key("instruction", key).replace("-", "")[:12]


def note_view(card: Card) -> NoteView:
    said, origin = body(card), card.origin
    return NoteView(
        id=card.id,
        text=said.text,
        project=origin.project,
        branch=said.branch or None,
        person=origin.person,
        client=origin.client,
        host=origin.host,
        ts=card.ts,
        private=said.private,
        supersedes=said.supersedes or None,
        superseded_by=said.superseded_by or None,
    )


def redacted_note(card: Card, redactor: Redactor) -> Card:
    """Return the note without its secrets, and without their digests among its tags."""
    masked = masked_note(card, redactor)
    if masked == card or not card.tags:
        return masked
    text = body(masked).text if card.version == CURRENT else ""
    return replace(masked, tags=_all_tags(Project.of(masked.origin), body(masked), text))


def as_entry(card: Card) -> Entry:
    text, origin = body(card).text, card.origin
    return Entry(
        kind=NOTE,
        key=f"{NOTE}:{card.id}",
        source=f"note {card.id} by {origin.person} ({origin.client}) on {origin.host}",
        project=Project.of(origin),
        text=text,
        ts=card.ts,
        origin=origin,
    )


class Notes:
    def __init__(
        self,
        checkout: Checkout,
        local: SqliteStore,
        fleet: "Reader | None",
        own: Store | None,
        shown: Callable[[Iterable[Card]], Iterable[Card]],
    ) -> None:
        """Take what the caller may read of the `fleet`, and the person's `own` collection there.

        `shown` returns the cards that the caller may see, as the caller may see them.
        """
        self._own = own
        self._checkout, self._local, self._fleet, self._shown = checkout, local, fleet, shown
        self._is_private = checkout.privacy.is_local_only

    def matching(self, wanted: EntryQuery, is_private: bool) -> list[Card]:
        """Return the current notes that have one of the words.

        `is_private` keeps those words here.
        """
        phrases = [phrase for clause in wanted.clauses for phrase in clause]
        if not phrases:
            return []
        is_open_ended = any(phrase.prefix and len(phrase.terms) == 1 for phrase in phrases)
        tags = [] if is_open_ended else _tags(phrase.terms[0] for phrase in phrases)
        cards = self._latest(
            lambda store: store.card_versions(NOTE, EVERYTHING, tags), not is_private
        )
        return [card for card in cards if card.version == CURRENT]

    def of_project(self) -> list[Card]:
        """Return the project's notes, current and superseded, oldest first."""
        checkout = self._checkout
        is_joined = checkout.settings.joins.name_of(*checkout.project)
        tags = [] if is_joined else [_project_tag(checkout.project)]
        cards = self._latest(
            lambda s: s.card_versions(NOTE, EVERYTHING, tags), not checkout.is_private
        )
        own = (card for card in cards if checkout.is_of(Project.of(card.origin)))
        return sorted(own, key=lambda card: (card.ts, card.id))

    def current(self, in_scope: Callable[[Project], bool]) -> list[Card]:
        """Return the current notes of these projects, oldest first. No name of theirs is sent."""
        cards = self._latest(lambda store: store.card_versions(NOTE, EVERYTHING), with_fleet=True)
        own = (c for c in cards if c.version == CURRENT and in_scope(Project.of(c.origin)))
        return sorted(own, key=lambda card: (card.ts, card.id))

    def known(self, ids: Sequence[str]) -> set[str]:
        """Return those ids from an exported file that the store has, or has ended."""
        checkout = self._checkout
        return {
            card.id
            for card in self._latest(lambda _: ids, not checkout.is_private)
            if card.version != CURRENT or checkout.is_of(Project.of(card.origin))
        }

    def named(self, start: str) -> Card:
        start = start.strip().removeprefix(f"{NOTE}:")
        if not start:
            raise UsageError("The note's id is empty. `khipumaq notes` lists them.")

        def starting(store: Readable) -> list[str]:
            return [
                each for each in store.card_versions(NOTE, EVERYTHING) if each.startswith(start)
            ]

        cards = self._latest(starting, with_fleet=True)
        if len(cards) > 1:
            raise NotFoundError(f"{len(cards)} notes start with {start!r}. Give more of the id.")
        if not cards:
            raise NotFoundError(
                f"No note starts with {one_line(start, 40)!r}. `khipumaq notes` lists them."
            )
        return cards[0]

    def written(self, text: str, ts: str, private: bool, supersedes: str) -> list[Card]:
        """Return the cards for a new note and for the one that it supersedes.

        Nothing is stored yet.
        """
        checkout, new_id, changed = self._checkout, os.urandom(6).hex(), []
        said = Body(text, checkout.branch, private, top=checkout.redacted(str(checkout.top)))
        if supersedes:
            old = self.named(supersedes)
            _require_current(old, checkout)
            said = replace(said, supersedes=old.id, private=private or body(old).private)
            # A colleague's note stays as it is. Whoever reads both sees it as superseded.
            if stored := self._own_note(old.id):
                changed = [_superseded(stored, new_id)]
        data, tags = msgspec.json.encode(said), _all_tags(checkout.project, said, text)
        return [Card(NOTE, new_id, checkout.origin, ts, CURRENT, data, tags=tags), *changed]

    def forgotten(self, start: str) -> Card:
        note = self.named(start)
        if not (stored := self._own_note(note.id)):
            raise KhipumaqError(
                f"Note {note.id} is {printable_line(note.origin.person, 64)}'s. Supersede it, or"
                f" have the administrator run `khipumaq forget note:{note.id} --everywhere`."
            )
        return _changed(stored, FORGOTTEN, Body())

    def keep(self, cards: list[Card]) -> None:
        # The question's own connection only reads.
        with open_store(self._checkout.settings.dirs.store, create=True) as store:
            store.put(Batch(cards=cards))

    def share(self, cards: list[Card]) -> bool:
        """Send notes ahead of the outbox, which has them too. Returns whether they were sent."""
        if not self._own or any(self._is_private(card.origin) for card in cards):
            return False
        self._own.put(Batch(cards=cards))
        return True

    def _own_note(self, note_id: str) -> Card | None:
        """Return a note of the person's as stored, not as shown: only `redact` may rewrite it."""
        here = list(self._local.cards(NOTE, [note_id]))
        is_private = any(self._is_private(card.origin) for card in here)
        there = self._own.cards(NOTE, [note_id]) if self._own and not is_private else ()
        return max([*here, *there], key=lambda card: card.version, default=None)

    def _latest(self, ids: Callable[[Readable], Iterable[str]], with_fleet: bool) -> list[Card]:
        """Read notes by id.

        Another machine may have superseded or forgotten one of this machine's.
        """
        local, fleet = self._local, self._fleet
        found = {card.id: card for card in local.cards(NOTE, list(ids(local)))}
        later: list[Card] = []
        if fleet and with_fleet:
            private = {i for i, card in found.items() if self._is_private(card.origin)}
            asked = sorted({*found, *ids(fleet)} - private)
            theirs = partial(fleet.all_cards, NOTE, EVERYTHING, _superseding_tags(asked))
            fleet.together([lambda: list(fleet.cards(NOTE, asked)), theirs] if asked else ())
            for card in (*fleet.cards(NOTE, asked), *local.cards(NOTE, asked)):
                if card.id not in found or card.version > found[card.id].version:
                    found[card.id] = card
            later = theirs() if asked else []
        if found:
            own = local.card_versions(NOTE, EVERYTHING, _superseding_tags(found))
            later += local.cards(NOTE, list(own))
        successors = {body(card).supersedes: card.id for card in self._shown(later)}
        return [
            _superseded(card, successors[card.id])
            if card.version == CURRENT and card.id in successors
            else card
            for card in self._shown(found.values())
        ]


def _superseded(card: Card, new_id: str) -> Card:
    return _changed(card, SUPERSEDED, replace(body(card), superseded_by=new_id))


def _changed(card: Card, version: int, said: Body) -> Card:
    tags = _all_tags(Project.of(card.origin), said, "")
    return replace(card, version=version, data=msgspec.json.encode(said), tags=tags)


def _require_current(card: Card, checkout: Checkout) -> None:
    if card.version == FORGOTTEN:
        raise NotFoundError(f"Note {card.id} has been forgotten. Remember the text by itself.")
    if card.version == SUPERSEDED:
        newer = body(card).superseded_by
        raise NotFoundError(f"Note {card.id} is superseded already. Supersede {newer} instead.")
    if not checkout.is_of(Project.of(card.origin)):
        raise NotFoundError(
            f"Note {card.id} is of the project {card.origin.project}. Supersede it from there."
        )


def _all_tags(project: Project, said: Body, text: str) -> tuple[str, ...]:
    words = _tags(Analyzer().index_text(text).split())
    return (_project_tag(project), *_superseding_tags(filter(None, [said.supersedes])), *words)


def _superseding_tags(note_ids: Iterable[str]) -> list[str]:
    return _tags(f"supersedes {each}" for each in note_ids)


def _tags(terms: Iterable[str]) -> list[str]:
    # Digests, so that a forgotten note leaves no word in an index.
    return sorted({hashlib.sha256(term.encode()).hexdigest()[:10] for term in terms})


def _project_tag(project: Project) -> str:
    return _tags([f"project {project.name.casefold()}"])[0]
