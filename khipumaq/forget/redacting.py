"""`redact`: find a text or what today's rules would take, ask, and replace it in place."""

import re
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import UNSET, UnsetType, structs

from khipumaq import times
from khipumaq.claims.ledger import OwnLedger, SharedLedger
from khipumaq.config import Settings
from khipumaq.errors import ConfigError, FleetError, KhipumaqError
from khipumaq.forget import pending, purge
from khipumaq.forget.choosing import (
    Choice,
    Chooser,
    ListedSession,
    Viewer,
    claims_holding,
    relatives,
)
from khipumaq.forget.forgetting import forget_own, old_collections
from khipumaq.forget.matching import TextMatcher, places_of
from khipumaq.forget.replacing import Redaction, redact_local, stamped
from khipumaq.ingest import rewriting
from khipumaq.ingest.rewriting import Change, StructureError
from khipumaq.model import Batch, Card, Chain, Order, Origin
from khipumaq.notes.notes import redacted_note
from khipumaq.notices import Notice
from khipumaq.privacy import Privacy
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor, remember
from khipumaq.redaction.known import REMEMBERED
from khipumaq.redaction.spans import MARK, replaced_texts
from khipumaq.results import Answer, Upload
from khipumaq.store import archive
from khipumaq.store.cards import notes_of
from khipumaq.store.fleet import open_fleet
from khipumaq.store.protocol import Store
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.paths import Dirs
from khipumaq.text import counted, one_line, without_escapes

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet

_NAMED_MARK = f"[redacted:{REMEMBERED}]"
_EXCERPTS = 3
_CONTEXT = 30
_REPLACED_LENGTH = 60

_NAMED = 3


@dataclass
class _Places:
    origin: Origin
    count: int = 0
    # Each with the text that its mark replaces.
    excerpts: dict[str, str] = field(default_factory=dict)


class Preview:
    def __init__(self, redactor: Redactor, with_texts: bool) -> None:
        self._redactor, self._with_texts = redactor, with_texts
        self._sessions: dict[str, _Places] = {}

    def add(self, change: Change) -> None:
        dirs = self._sessions.setdefault(change.session_id, _Places(change.chain.origin))
        dirs.count += not change.lines
        for line in change.lines:
            for text, marked in rewriting.changed_strings(*line):
                dirs.count += max(1, len(MARK.findall(marked)) - len(MARK.findall(text)))
                for excerpt, replaced in self._excerpts(text, marked):
                    if len(dirs.excerpts) >= _EXCERPTS:
                        break
                    dirs.excerpts.setdefault(excerpt, replaced)

    def of(self, session_id: str, rules: Viewer) -> tuple[int, list[str], list[str]]:
        """Return a session's number of places, some excerpts, and the secrets they replace."""
        places = self._sessions.get(session_id)
        shown = places.excerpts if places and not rules.withholds(places.origin, session_id) else {}
        replaced = list(shown.values()) if self._with_texts else []
        return places.count if places else 0, list(shown), replaced

    def _excerpts(self, text: str, marked: str) -> Iterator[tuple[str, str]]:
        if not self._with_texts:
            # The text is known, but other secrets may stand beside it.
            marked = self._redactor.text(marked)
            marks = (mark for mark in MARK.finditer(marked) if mark[0] == _NAMED_MARK)
            yield from ((_around(mark), "") for mark in marks)
            return
        texts = replaced_texts(text, marked) or replaced_texts(without_escapes(text), marked) or []
        for number, mark in enumerate(MARK.finditer(marked)):
            if (replaced := texts[number] if texts else "") != mark[0]:
                yield _around(mark), one_line(replaced, _REPLACED_LENGTH)


def _around(mark: re.Match[str]) -> str:
    start, end = max(0, mark.start() - _CONTEXT), mark.end() + _CONTEXT
    excerpt = " ".join(mark.string[start:end].split())
    return "…" * (start > 0) + excerpt + "…" * (end < len(mark.string))


class RedactedSession(ListedSession):
    # The number of places. `excerpts` shows up to three.
    count: int
    excerpts: list[str]
    # Never in the JSON: the secrets themselves, which only the question in a terminal shows.
    replaced: list[str] | UnsetType


class RedactResult(Answer):
    sessions: list[RedactedSession]
    notes: list[str]
    claims: list[str]
    # Sessions of excluded projects, which are forgotten whole.
    excluded: list[ListedSession]
    everywhere: bool
    # The clients' own files that still hold the text.
    files: list[str] = msgspec.field(default_factory=list)
    fleet: Upload | None = None


@contextmanager
def _trial(settings: Settings) -> Iterator[Settings]:
    """Yield settings under which a text can be added to the known secrets with no lasting
    effect.
    """
    folder = settings.dirs.state / "trial"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        dirs = Dirs({**settings.dirs.environ, "XDG_STATE_HOME": str(folder)})
        yield replace(settings, dirs=dirs)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class RedactJob:
    redactor: Redactor

    def __init__(
        self,
        settings: Settings,
        local: SqliteStore,
        fleet: "Fleet | None",
        matcher: TextMatcher | None,
        progress: Progress,
    ) -> None:
        self._settings, self._local, self._fleet = settings, local, fleet
        self._matcher, self._progress = matcher, progress
        self._stores: list[Store] = [local, *fleet.stores] if fleet else [local]
        self._chooser = Chooser(self._stores)
        # For each store: the chains to look at, and then the sessions and notes that change.
        self._chains = [store.chains() for store in self._stores]
        self._session_ids: list[set[str]] = [set() for _ in self._stores]
        self._notes: list[list[tuple[Card, Card]]] = []
        self._texts: set[str] = set()
        self._claim_ids: set[str] = set()
        self._holders: set[str] = set()
        self._excluded = Choice()
        self._sizes = {chain.id: chain.chunks for chain in self._chains[0]}

    def run(self, rules: Viewer, confirm: Callable[[RedactResult, bool], None]) -> RedactResult:
        """Find what would change, ask, and replace it.

        `confirm` is shown what would change, and raises if it is not to. It is told whether the
        text is so common that it is likely a word of the transcripts' format or of a path.
        """
        with _trial(self._settings) as trial:
            self._plan(trial)
            answer = self._described(rules)
            if self._matcher or self._has_work:
                confirm(answer, self._is_common)
                answer.notices = self._carry_out()
            if not self._matcher:
                pending.note_done(self._local, self.redactor)
        for session in answer.sessions:
            session.replaced = UNSET
        return answer

    @property
    def _has_work(self) -> bool:
        return any([*self._session_ids, *self._notes, self._excluded.sessions])

    @property
    def _is_common(self) -> bool:
        holding = {each for chains in self._chains for c in chains for each in c.session_ids[-1:]}
        return bool(self._matcher) and self._chooser.is_most(len(holding))

    def _plan(self, trial: Settings) -> None:
        """Find out what would change, and change nothing."""
        if self._matcher:
            self._find_spellings(self._matcher)
            remember(trial.dirs, self._texts)
            self.redactor = Redactor(trial, only_remembered=True)
        else:
            self.redactor = Redactor(self._settings, learn=True)
            if self._settings.exclude:
                self._excluded = Chooser([self._local]).excluded(Privacy(self._settings).exclude)
                gone = self._excluded.sessions.keys()
                self._chains[0] = [c for c in self._chains[0] if gone.isdisjoint(c.session_ids)]
        # A value that is learned late may stand in what was looked at before.
        fingerprint = None
        while fingerprint != (fingerprint := self.redactor.fingerprint):
            self._scan()
        for store in self._stores:
            pairs = ((note, redacted_note(note, self.redactor)) for note in notes_of(store))
            self._notes.append([(old, new) for old, new in pairs if new != old])
        self._refuse_if_ruinous()

    def _described(self, rules: Viewer) -> RedactResult:
        choice = Choice(dict.fromkeys(sorted(set().union(*self._session_ids)), ""))
        choice.matcher = self._matcher
        sessions = []
        for row in self._chooser.described(choice, rules):
            count, excerpts, replaced = self._preview.of(row.session_id, rules)
            sessions.append(
                RedactedSession(
                    **structs.asdict(row), count=count, excerpts=excerpts, replaced=replaced
                )
            )
        return RedactResult(
            sessions=sessions,
            notes=sorted({old.id for pairs in self._notes for old, _ in pairs}),
            claims=sorted(self._claim_ids),
            excluded=list(self._chooser.described(self._excluded, rules)),
            everywhere=self._fleet is not None,
        )

    def _carry_out(self) -> list[Notice]:
        """Redact the chosen sessions and notes, and return notices."""
        local, dirs = self._local, self._settings.dirs
        # First: from here on every answer and upload is masked, wherever this is cut off.
        remember(dirs, self._texts)
        shutil.rmtree(dirs.briefs, ignore_errors=True)
        redaction = Redaction(self.redactor, times.stamp(times.now()))
        grown = [chain for chain in local.chains() if chain.chunks != self._sizes.get(chain.id)]
        if self._matcher:
            self._session_ids[0] |= {
                c.session_id for c in rewriting.changes(local, grown, self.redactor)
            }
        purge.erase_claims(local, dirs, self._claim_ids)
        notices = purge.erase_traces(local, dirs, self.redactor)
        if self._excluded.sessions:
            notices += forget_own(self._excluded, local, self._settings)
        redact_local(local, self._session_ids[0], redaction, self._progress)
        local.overwrite(Batch(cards=[stamped(new, redaction.ts) for _, new in self._notes[0]]), ())
        local.drop_pulled()
        notices += [] if local.purge(purge.READER_SECONDS) else [purge.HELD_NOTICE]
        if self._fleet:
            notices += self._redact_fleet(self._fleet, redaction)
        return notices + self._left_over()

    def source_files(self) -> list[str]:
        """Return the clients' files that the redacted sessions were read from, if they are still
        there.
        """
        chains = (c for c in self._chains[0] if self._session_ids[0].intersection(c.session_ids))
        return sorted(
            {c.origin.source_file for c in chains if Path(c.origin.source_file).is_file()}
        )

    def copies_elsewhere(self) -> list[Notice]:
        """Return notices about copies of the text that other machines have put in the
        fleet store.
        """
        if not self._matcher:
            return []
        advice = "The administrator's `khipumaq redact --everywhere` covers them."
        with suppress(ConfigError, FleetError):
            if (database := self._settings.database()) and self._session_ids[0]:
                with open_fleet(database) as opened:
                    fleet, sent = opened.reader(), self._sessions_that_leave()
                    chooser = Chooser([fleet], near=relatives(fleet, sent))
                    copies = chooser.forks_of(sent)
                    hosts = {
                        chain.origin.host
                        for chain in chooser.chains()
                        if copies.keys() & chain.session_ids and chain.id not in self._sizes
                        if any(map(self._matcher.is_in_bytes, archive.intact_chunks(fleet, chain)))
                    }
                if hosts:
                    named = ", ".join(sorted(hosts)[:_NAMED])
                    return [
                        Notice(
                            "redacted",
                            f"Copies or forks from {named} still hold the text. {advice}",
                        )
                    ]
        return [Notice("redacted", f"Other machines' sessions were not looked at. {advice}")]

    def _sessions_that_leave(self) -> set[str]:
        """Return the redacted sessions that the fleet store may hear of."""
        stays = Privacy(self._settings).is_local_only
        chains = (chain for chain in self._chains[0] if not stays(chain.origin))
        return self._session_ids[0].intersection(i for chain in chains for i in chain.session_ids)

    def _find_spellings(self, matcher: TextMatcher) -> None:
        """Find how the text is spelled in the archive, and keep only the chains that hold it."""
        self._texts = matcher.spellings(matcher.text) | {matcher.text}
        self._progress.start(sum(map(len, self._chains)))
        for number, store in enumerate(self._stores):
            self._chains[number] = [
                c for c in self._chains[number] if self._look_in(store, c, matcher)
            ]
            for note in notes_of(store):
                self._texts |= matcher.spellings_in_lines(note.data)
        self._holders = {e.session_id for e in self._local.episodes() if matcher.is_in_episode(e)}
        ledgers = [OwnLedger(self._settings.dirs).read()]
        ledgers += [SharedLedger(self._fleet.values).read()] if self._fleet else []
        self._claim_ids = claims_holding(matcher, ledgers)

    def _look_in(self, store: Store, chain: Chain, matcher: TextMatcher) -> bool:
        found = {each for place in places_of(chain.origin) for each in matcher.spellings(place)}
        for plain in archive.intact_chunks(store, chain):
            found |= matcher.spellings_in_lines(plain)
        self._texts |= found
        self._progress.advance(1)
        return bool(found)

    def _scan(self) -> None:
        self._preview = Preview(Redactor(self._settings), self._matcher is None)
        self._progress.start(sum(map(len, self._chains)))
        for store, chains, ids in zip(self._stores, self._chains, self._session_ids, strict=True):
            for change in rewriting.changes(store, chains, self.redactor, self._progress):
                ids.add(change.session_id)
                if store is self._local or not self._local.chain(change.chain.id):
                    self._preview.add(change)

    def _refuse_if_ruinous(self) -> None:
        redaction = Redaction(self.redactor, "", strict=True)
        try:
            for store, chains, ids in zip(
                self._stores, self._chains, self._session_ids, strict=True
            ):
                for chain in (each for each in chains if ids.intersection(each.session_ids[-1:])):
                    deque(redaction.chunks(store, chain), maxlen=0)
        except StructureError as error:
            cause, advice = (
                ("The text is", "Give more of it, or remove the session with `khipumaq forget`.")
                if self._matcher
                else ("A pattern matches", f"Narrow it in {self._settings.dirs.config_file}.")
            )
            raise KhipumaqError(
                f"Nothing was redacted. {cause} a part of the format of session {error}, which"
                f" could no longer be read. {advice}"
            ) from None

    def _redact_fleet(self, fleet: "Fleet", redaction: Redaction) -> list[Notice]:
        from khipumaq.forget.orders import redact_everywhere, withdraw_claims

        orders = [Order(redaction.ts, claim_id=each) for each in self._claim_ids]
        fleet.give_orders(orders)
        withdraw_claims(self._local, fleet)
        changes = zip(fleet.stores, self._session_ids[1:], self._notes[1:], strict=True)
        for store, session_ids, notes in changes:
            if session_ids or notes:
                redact_everywhere(fleet, store, session_ids, notes, redaction, sorted(self._texts))
        return [
            Notice("redacted", "Each other machine redacts its own copy at its next sweep."),
            *old_collections(fleet),
        ]

    def _left_over(self) -> list[Notice]:
        """Return the places where the text remains because it cannot be replaced."""
        if not (matcher := self._matcher):
            return []
        local = self._local
        left = {
            chain.session_ids[-1]
            for chain in filter(None, (local.chain(each.id) for each in self._chains[0]))
            if chain.session_ids
            for plain in archive.intact_chunks(local, chain)
            if matcher.spellings_in_lines(plain, as_words=True)
        }
        for session_id in self._holders:
            episodes = local.get([member.key for member in local.members(session_id)]).values()
            left.update(
                [session_id] * any(matcher.is_in_episode(each, as_words=True) for each in episodes)
            )
        notice = Notice(
            "redacted",
            f"The text still stands in {counted(len(left), 'session')}, as an id or split over"
            f" several records: {', '.join(sorted(left)[:_NAMED])}. `khipumaq forget --matching`"
            " removes them whole.",
        )
        return [notice] if left else []
