"""What an answer may show. Every question reads the stores through `Visible`.

These rules hold, whichever store a record comes from:

- In a fleet, local-only text goes only to a caller whose own transcript stays on this machine.
- A caller whose transcript the team can read gets only what the team can read.
- What this machine has stored of a project that is now excluded goes to nobody.
- Text is masked by today's redaction rules, whatever they were when it was stored.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path

from msgspec import structs

from khipumaq.caller import Caller
from khipumaq.clients.starting import starting_folder
from khipumaq.config import Settings
from khipumaq.model import NOTE, Card, Chain, Episode, Member, Origin, Place, Session
from khipumaq.notices import Notice
from khipumaq.privacy import UNSHARED_SESSION, Privacy, Unshared, place_of
from khipumaq.redaction import Redactor
from khipumaq.redaction.cuts import has_own_rules, without_cut_words, without_cut_words_in
from khipumaq.redaction.masking import (
    masked_card,
    masked_episode,
    masked_origin,
    masked_origins,
    masked_session,
)
from khipumaq.store.cards import FAILURE, HANDOVER, shared_kind
from khipumaq.store.federated import CoveredSessions
from khipumaq.store.protocol import (
    EVERYTHING,
    Filter,
    Match,
    Readable,
    Scored,
    Sequel,
    Stretch,
    Tally,
)
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import counted, one_line

_TITLE_LENGTH = 100


class Visibility:
    """The rules for one question. Other machines' records are hidden only by their own settings."""

    def __init__(
        self,
        settings: Settings,
        caller: Caller,
        local: SqliteStore,
        as_in_fleet: bool = False,
        for_team: bool | None = None,
    ) -> None:
        self._settings, self._caller, self._local, self._for_team = (
            settings,
            caller,
            local,
            for_team,
        )
        self._is_in_fleet = as_in_fleet or bool(settings.database_section)
        self.privacy, self.joins = Privacy(settings, local), settings.joins
        self._masked_origins: dict[Origin, Origin] = {}
        self._folders: dict[Path, bool] = {}
        self._pulled = cache(local.pulled)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self._settings)

    @cached_property
    def withholds_local_only(self) -> bool:
        """Whether local-only text is kept from this caller."""
        return self.is_for_team or (self.privacy.has_entries and self._gets_past(self.privacy))

    @cached_property
    def is_for_team(self) -> bool:
        """Whether all that the team cannot read is kept from this caller."""
        if self._for_team is not None:
            return self._for_team
        return bool(self._settings.share) and self._gets_past(self._unshared)

    def _gets_past(self, rules: Privacy) -> bool:
        """Whether these rules let the caller's transcript go.

        The caller's session decides if it can be found, and else the caller's folder.
        """
        if self._caller.is_trusted or not self._is_in_fleet:
            return False
        verdicts = (self._stays(session_id, rules) for session_id in self._caller.session_ids)
        if known := [verdict for verdict in verdicts if verdict is not None]:
            return not all(known)
        folder = self._caller.folder
        return not (folder and rules.is_local_only_folder(folder))

    @cached_property
    def _unshared(self) -> Unshared:
        return Unshared(self._settings, self._local)

    @cached_property
    def _limit(self) -> Privacy:
        """The rules by which text is withheld from this caller, if any is."""
        return self._unshared if self.is_for_team else self.privacy

    @cached_property
    def early_sessions(self) -> set[str]:
        """This machine's sessions that the caller may not see, as they are from before sharing."""
        if not self.is_for_team:
            return set()
        return self._local.sessions_before(self._settings.share_since) | self._unshared.quoting

    @cached_property
    def callers_private_places(self) -> tuple[Place, ...]:
        """The places that keep the caller's session, and all it writes, here or from the team."""
        rules = self._unshared if self._settings.share else self.privacy
        places: list[Place] = []
        for session_id in self._caller.session_ids if rules.has_entries else ():
            session = self._local.session(session_id)
            if session and session.origin.cwd:
                places += (session.origin.start, *session.origin.earlier)
                places += [UNSHARED_SESSION] * rules.keeps_whole(session)
            elif folder := starting_folder(session_id, self._settings.dirs):
                places.append(place_of(str(folder), self._settings.dirs.home))
        return tuple(filter(rules.keeps_here, places))

    def notices_of_settings(self) -> list[Notice]:
        """Say what looks mistaken in the settings, but name no project to a shared agent."""
        notices, doubts = self.privacy.notices(), self._settings.doubts
        if notices and self._caller.is_agent and self.withholds_local_only:
            notices = [
                Notice(
                    "settings",
                    f"Left out: {counted(len(notices), 'notice')} on entries that look mistaken,"
                    " since they name private projects. Run `khipumaq doctor` in a terminal.",
                )
            ]
        return [*doubts, *notices]

    @property
    def hides_any(self) -> bool:
        return bool(self._settings.exclude) or self.withholds_local_only

    @cached_property
    def hidden(self) -> CoveredSessions | None:
        """What is hidden of this machine's store."""
        return CoveredSessions(self._local, self.hides_project) if self.hides_any else None

    @property
    def state(self) -> object:
        """Changes whenever an answer that someone has kept may no longer be shown."""
        return (
            self.redactor.fingerprint,
            self.hidden and self.hidden.origins,
            self.is_for_team and self._settings.share_since,
        )

    def hides_folder(self, folder: Path) -> bool:
        if folder not in self._folders:
            privacy, is_strict = self._limit, self.withholds_local_only
            test = privacy.is_local_only_folder if is_strict else privacy.is_excluded_folder
            self._folders[folder] = test(folder)
        return self._folders[folder]

    def hides_project(self, origin: Origin) -> bool:
        """Whether the settings hide what is from there, if it is this machine's."""
        privacy, is_strict = self._limit, self.withholds_local_only
        return privacy.is_local_only(origin) if is_strict else privacy.is_excluded(origin)

    def hides_claim_from(self, origin: Origin) -> bool:
        """Whether a claim that was made there is hidden. The team can read any that was sent."""
        privacy, is_strict = self.privacy, self.withholds_local_only
        return privacy.is_local_only(origin) if is_strict else privacy.is_excluded(origin)

    def hides_pulled(self, kind: str, card_id: str, version: int) -> bool:
        """Whether this is a card of the person's other machines that the team cannot read."""
        if not (self.is_for_team and kind in (HANDOVER, FAILURE)):
            return False
        return (
            card_id in self._pulled(kind)
            and self._pulled(shared_kind(kind)).get(card_id) != version
        )

    def hides_own_note(self, note: Card) -> bool:
        """Whether the person wrote this on another machine, which does not share it."""
        is_elsewhere = self.is_for_team and not self._is_own(note.origin)
        return is_elsewhere and note.id not in self._pulled(shared_kind(NOTE))

    def hides(self, origin: Origin) -> bool:
        return self.hides_any and self.hides_project(origin) and self._is_own(origin)

    def hides_start_of(self, session_id: str) -> bool:
        session = self._local.session(session_id) if self.hides_any else None
        is_hidden = session is not None and self.hides(session.origin.without_places())
        return is_hidden or session_id in self.early_sessions

    def hides_part_of(self, session_id: str) -> bool:
        is_hidden = self.hidden is not None and session_id in self.hidden.parts
        return is_hidden or session_id in self.early_sessions

    def hides_key(self, key: str) -> bool:
        """Whether this machine's store hides the episode.

        The fleet store's copy cannot tell, since it lacks the folders that the session went to.
        """
        return self.hidden is not None and key in self.hidden.keys

    def withholds(self, origin: Origin, session_id: str = "") -> bool:
        """Whether a record may hold local-only text that is not for this caller.

        It is for listings that must name what is excluded to a person, as `forget` does.
        """
        if not self.withholds_local_only:
            return False
        session = self._local.session(session_id)
        is_hidden = self.hides(origin) or session_id in self.early_sessions
        return is_hidden or bool(session and self.hides(session.origin))

    def withholds_name(self, origin: Origin) -> bool:
        """Whether an error may not suggest this project."""
        return self.withholds(origin) or self.origin(origin).project != origin.project

    def file(self, path: str) -> str:
        """Return a transcript's path as a report may show it.

        A path often holds the project's name.
        """
        masked = self.redactor.text(path)
        if not self.hides_any:
            return masked
        chain = self._chains.get(path) or self._chains.get(masked)
        # Where nothing of a file is stored, its project is not known.
        is_hidden = self.hides(chain.origin) if chain else self.withholds_local_only
        return "(a file that may be private)" if is_hidden else masked

    def origin(self, origin: Origin) -> Origin:
        if origin not in self._masked_origins:
            self._masked_origins[origin] = masked_origin(origin.without_places(), self.redactor)
        return self._masked_origins[origin]

    def hides_episode(self, episode: Episode) -> bool:
        is_early = episode.session_id in self.early_sessions
        return is_early or self.hides(episode.origin) or self.hides_key(episode.key)

    def episodes(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        shown = filterfalse(self.hides_episode, episodes)
        masked = (masked_episode(each, self.redactor) for each in shown)
        return map(without_cut_words_in, masked) if self._drops_cut_words else masked

    def title(self, title: str) -> str:
        return without_cut_words(title) if self._drops_cut_words else title

    def cards(self, cards: Iterable[Card]) -> Iterator[Card]:
        """Yield the cards that the caller may see. A card may draw on any part of its session."""
        return (masked_card(card, self.redactor) for card in cards if not self._hides_card(card))

    def _hides_card(self, card: Card) -> bool:
        if self.hides(card.origin) or self.hides_part_of(card.session_id):
            return True
        is_early = self._limit.is_too_early(card.ts) and self._is_own(card.origin)
        return is_early or self.hides_pulled(card.kind, card.id, card.version)

    @cached_property
    def _drops_cut_words(self) -> bool:
        return has_own_rules(self._settings)

    @cached_property
    def _own(self) -> set[Origin]:
        return {origin.without_places() for origin in self._local.own_origins()}

    @cached_property
    def _machine(self) -> tuple[str, ...]:
        return self._local.push_state().machine

    @cached_property
    def _chains(self) -> dict[str, Chain]:
        return {chain.origin.source_file: chain for chain in self._local.chains()}

    def _is_own(self, origin: Origin) -> bool:
        """Whether the record is from this machine.

        The fleet store may have some that it has lost.
        """
        # A colleague may have an account on the same host.
        is_persons = self._settings.is_own_name(origin.person)
        is_from_here = is_persons and (origin.host, origin.machine_id) == self._machine
        return is_from_here or origin.without_file().without_places() in self._own

    def _stays(self, session_id: str, rules: Privacy) -> bool | None:
        """Whether the rules hold the rest of a session back. None if it cannot be found."""
        session = self._local.session(session_id)
        # A transcript that has not named its folder yet is held back, but may be sent later.
        if session and session.origin.cwd:
            return rules.is_local_only(session.origin) or rules.keeps_whole(session)
        folder = starting_folder(session_id, self._settings.dirs)
        return rules.is_local_only_folder(folder) if folder else None


class Visible:
    """A store as one caller may see it. Each method's contract is in the `Readable` protocol."""

    def __init__(self, store: Readable, visibility: Visibility) -> None:
        self._store, self._rules = store, visibility

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        found = self._store.get(keys)
        shown = {episode.key: episode for episode in self._rules.episodes(found.values())}
        return {key: shown[episode.key] for key, episode in found.items() if episode.key in shown}

    def keys(self, prefix: str, limit: int) -> list[str]:
        keys = self._store.keys(prefix, limit)
        return list(self.get(keys)) if self._rules.hides_any else keys

    def episodes(self) -> Iterator[Episode]:
        return self._rules.episodes(self._store.episodes())

    def around(self, stretches: Sequence[Stretch]) -> list[Episode]:
        return list(self._rules.episodes(self._store.around(stretches)))

    def read_ahead(self, keys: Sequence[str], sequels: bool = False) -> None:
        self._store.read_ahead(keys, sequels)

    def members(self, session_id: str) -> list[Member]:
        if self._rules.hides_start_of(session_id):
            return []
        return [m for m in self._store.members(session_id) if not self._rules.hides_key(m.key)]

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        rows = self._store.sessions(
            where if prefix else self._of_sessions(where), limit, offset, prefix
        )
        return list(filter(None, (self._session(*row) for row in rows)))

    def count_sessions(self, where: Filter) -> int:
        return self._store.count_sessions(self._of_sessions(where))

    def match(
        self, match: Match, where: Filter, limit: int, read_ahead: int = 0, sequels: bool = False
    ) -> list[Scored]:
        hits = self._store.match(match, self.narrowed(where), limit, read_ahead, sequels)
        return [hit for hit in hits if not self._rules.hides_key(hit.key)]

    def unmasked(self, keys: Sequence[str]) -> dict[str, Episode]:
        """Return episodes to rank. No text of theirs may be shown unless `masked` leaves it."""
        found = self._store.get(keys).items()
        return {key: episode for key, episode in found if not self._rules.hides_episode(episode)}

    def masked(self, episode: Episode) -> Episode:
        return next(self._rules.episodes([episode]))

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        @cache
        def shown(episode: Episode | None) -> Episode | None:
            return episode and next(self._rules.episodes([episode]), None)

        @cache
        def titled(session: Session | None) -> Session | None:
            row = self._session(structs.replace(session, usage=None), 0) if session else None
            return row[0] if row else None

        return [
            Sequel(titled(session), shown(conclusion), list(filter(None, map(shown, turns))))
            for session, conclusion, turns in self._store.sequels(episodes)
        ]

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        self._store.together(asks)

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        return self._store.count(match, self.narrowed(where), limit)

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        """Count the index's terms, hidden ones too.

        Find a term in an episode before you show it.
        """
        return self._store.vocabulary(terms, prefix, unless)

    def origins(self) -> list[Origin]:
        shown = (each.without_places() for each in self._origins if not self._rules.hides(each))
        if not (distinct := list(dict.fromkeys(shown))):
            return []
        return list(dict.fromkeys(masked_origins(distinct, self._rules.redactor)))

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        is_narrowed = where.projects or self._rules.early_sessions
        rows = self._store.tally(self._without(where, ()) if is_narrowed else where)
        shown = (row for row in rows if not self._rules.hides(row.origin))
        return [row._replace(origin=self._rules.origin(row.origin)) for row in shown]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        return self._store.activity_counts(self.narrowed(where))

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        return self._store.card_versions(kind, self.narrowed(where), tags)

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        return self._rules.cards(self._store.cards(kind, ids))

    def value(self, name: str) -> str | None:
        return self._store.value(name)

    def narrowed(self, where: Filter) -> Filter:
        """Return the filter for the store itself: without what is hidden, and with names
        as stored.
        """
        hidden = self._rules.hidden
        return self._without(where, hidden.origins if hidden else ())

    def _of_sessions(self, where: Filter) -> Filter:
        """Return the filter for listing sessions. One that is hidden only in part is listed."""
        if not (hidden := self._rules.hidden):
            return self.narrowed(where)
        where = self._without(where, hidden.from_start)
        return structs.replace(where, other_sessions=where.other_sessions + hidden.whole_sessions)

    def _without(self, where: Filter, origins: tuple[Origin, ...]) -> Filter:
        stored = (
            (origin.project, origin.repository)
            for origin in (self._origins if where.projects else ())
            if ((shown := self._rules.origin(origin)).project, shown.repository) in where.projects
        )
        return structs.replace(
            where,
            projects=tuple(dict.fromkeys(stored)) or where.projects,
            other_than=tuple(dict.fromkeys(where.other_than + origins + self._hidden_starts)),
            other_sessions=where.other_sessions + tuple(self._rules.early_sessions),
        )

    @cached_property
    def _origins(self) -> list[Origin]:
        return self._store.origins()

    @cached_property
    def _hidden_starts(self) -> tuple[Origin, ...]:
        """Return the origins at which hidden sessions start, also those that only the fleet store
        has.
        """
        origins = self._origins if self._rules.hides_any else ()
        return tuple(filter(self._rules.hides, map(Origin.without_places, origins)))

    def _session(self, session: Session, count: int) -> tuple[Session, int] | None:
        """Return the session as the caller may see it.

        Its title or branch may be from a hidden part.
        """
        rules, shown = self._rules, masked_session(session, self._rules.redactor)
        shown = structs.replace(shown, title=rules.title(shown.title))
        if not (rules.hides(session.origin) or rules.hides_part_of(session.session_id)):
            return shown, count
        if (
            rules.hides(session.origin.without_places())
            or session.session_id in rules.early_sessions
        ):
            return None
        members = self.members(session.session_id)
        keys = [member.key for member in members if not member.agent_id] or [m.key for m in members]
        if not (ends := list(self.get(keys[:1] + keys[-1:]).values())):
            return None
        title, last = one_line(ends[0].user_message, _TITLE_LENGTH), ends[-1]
        shown = structs.replace(shown, title=title, branch=last.branch, ended=last.ts, usage=())
        return shown, len(members)
