"""Which sessions a `forget` means: those asked for, and those that hold copies of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol

from khipumaq.claims.ledger import Ledger
from khipumaq.clients.table import has_parser, new_parser
from khipumaq.config.joins import Joins
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.forget.matching import TextMatcher
from khipumaq.forget.purge import left_without_lines
from khipumaq.ingest.replay import feed
from khipumaq.model import Card, Chain, Origin, Session
from khipumaq.privacy import Selection
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.results import Result
from khipumaq.search.filters import nearest_names
from khipumaq.search.projects import Projects
from khipumaq.store import archive
from khipumaq.store.cards import notes_of
from khipumaq.store.protocol import EVERYTHING, NO_LIMIT, Archived, Filter, Readable
from khipumaq.text import encodable, one_line

if TYPE_CHECKING:
    from khipumaq.store.arango import Reader


_FEW = 10
_CANDIDATES = 5


def sessions_of(
    store: Readable, only: Sequence[str] | None = None
) -> dict[str, tuple[Session, int]]:
    where = EVERYTHING if only is None else Filter(sessions=tuple(only) or ("",))
    return {row[0].session_id: row for row in store.sessions(where, NO_LIMIT)}


def relatives(fleet: "Reader", session_ids: Iterable[str]) -> list[str]:
    """Return these sessions and all that may be their forks, without listing any other."""
    known, new = set[str](), sorted(session_ids)
    while new:
        known.update(new)
        asks = [partial(ask, new) for ask in (fleet.shared, fleet.forks, fleet.chains)]
        fleet.together(asks)
        found = {each for pair in fleet.shared(new) for each in pair}
        found.update(session.session_id for session in fleet.forks(new))
        found.update(*(chain.session_ids for chain in fleet.chains(new)))
        new = sorted(found - known)
    return sorted(known)


def project_named(name: str, origins: Sequence[Origin], rules: "Viewer") -> set[tuple[str, str]]:
    """Return the pairs of project and repository that are this one project.

    An error suggests no name that the rules keep from the caller.
    """
    projects, name = Projects(origins, rules.joins), encodable(name).strip()
    withholds = rules.withholds_name
    if not name:
        # It would be the repository of every project that has no remote.
        raise UsageError("The project's name is empty. `khipumaq describe` lists them.")
    if not (pairs := set(projects.named(name))):
        shown = Projects([origin for origin in origins if not withholds(origin)], rules.joins)
        nearest = ", ".join(nearest_names(name, shown.names))
        advice = f"Nearest: {nearest}." if nearest else "`khipumaq describe` lists them."
        advice = advice if origins else "The store is empty."
        raise NotFoundError(f"There is no project `{one_line(name, 60)}`. {advice}")
    by_label: dict[str, set[tuple[str, str]]] = {}
    for origin in origins:
        if (pair := (origin.project, origin.repository)) in pairs:
            by_label.setdefault(projects.label(origin), set()).add(pair)
    if len(by_label) > 1 and name not in by_label:
        hidden = {projects.label(origin) for origin in origins if withholds(origin)}
        labels = ", ".join("a local-only one" if n in hidden else n for n in sorted(by_label))
        raise NotFoundError(f"`{name}` could be any of {labels}. Give one of those.")
    return by_label.get(name, pairs)


class Viewer(Protocol):
    """Decides what may be shown to whoever runs the command."""

    @property
    def redactor(self) -> Redactor: ...

    @property
    def joins(self) -> Joins: ...

    def withholds(self, origin: Origin, session_id: str = "") -> bool: ...

    def withholds_name(self, origin: Origin) -> bool: ...


class ListedSession(Result):
    session_id: str
    project: str
    host: str
    person: str
    title: str
    ended: str
    episodes: int
    # The session that it is a copy of, if that is why it is listed.
    fork_of: str | None


@dataclass
class Choice:
    # Each with the session that it holds a copy of, if that is why it goes.
    sessions: dict[str, str] = field(default_factory=dict)
    notes: list[Card] = field(default_factory=list)
    claim_ids: set[str] = field(default_factory=set)
    matcher: TextMatcher | None = None
    # The stores that a leaver's sessions and notes are in. Where they are elsewhere too, they stay.
    only_in: Sequence[Archived] = ()

    @property
    def holds(self) -> Callable[[str], bool] | None:
        return self.matcher.is_in if self.matcher else None


class Chooser:
    """Chooses the sessions to forget: in this machine's store, and for the administrator in the
    fleet's too.
    """

    def __init__(self, stores: Sequence[Archived], near: Sequence[str] | None = None) -> None:
        """With `near`, only those sessions are looked at."""
        self._stores = stores
        self._sessions: dict[str, tuple[Session, int]] = {}
        self._chains = [(store, chain) for store in stores for chain in store.chains(near)]
        # Where each session came from, in each store that has it.
        self._found: list[tuple[str, Archived, Origin]] = [
            (each, store, chain.origin)
            for store, chain in self._chains
            for each in chain.session_ids
        ]
        for store in reversed(stores):
            rows = sessions_of(store, near)
            self._sessions = rows | self._sessions
            self._found += ((name, store, session.origin) for name, (session, _) in rows.items())
        # A transcript can be archived without having a single episode.
        self._archived = {each: c for _, c in self._chains for each in c.session_ids}
        self._origins = [session.origin for session, _ in self._sessions.values()]
        self._origins += (chain.origin for _, chain in self._chains)

    def session(self, given: str, forgotten: Iterable[str], advice: str) -> Choice:
        """Choose a session by its id or an unambiguous start of it.

        It may have been forgotten before.
        """
        if not (given := encodable(given).strip()):
            raise UsageError("The session id is empty. `khipumaq sessions` lists them.")
        known = {*self._sessions, *self._archived, *forgotten}
        found = [given] if given in known else sorted(i for i in known if i.startswith(given))
        if not found:
            raise NotFoundError(f"No session starts with {one_line(given, 80)!r}. {advice}")
        if found[1:]:
            shown = ", ".join(found[:_CANDIDATES]) + (", …" if found[_CANDIDATES:] else "")
            raise NotFoundError(f"{given!r} is ambiguous: it starts {shown}. Give more of it.")
        return Choice(self._with_copies(found))

    def project(self, name: str, rules: Viewer) -> Choice:
        pairs = project_named(name, self._origins, rules)
        origins = ((each, self._origin(each)) for each in {*self._sessions, *self._archived})
        return Choice(
            self._with_copies(i for i, o in origins if o and (o.project, o.repository) in pairs)
        )

    def note(self, start: str) -> Choice:
        notes = {n.id: n for s in self._stores for n in notes_of(s) if n.id.startswith(start)}
        if len(notes) != 1 or not start:
            raise NotFoundError(
                f"{len(notes)} notes start with {one_line(start, 40)!r}. Give one's id, as"
                " `khipumaq notes` lists it."
            )
        return Choice(notes=[note for note in notes.values() if not note.is_forgotten_note])

    def all_from(self, is_meant: Callable[[Archived, Origin], bool]) -> Choice:
        """Choose the sessions and notes of some origins. Others' forks of them stay."""
        found = [(name, store) for name, store, origin in self._found if is_meant(store, origin)]
        notes = [(n, s) for s in self._stores for n in notes_of(s) if is_meant(s, n.origin)]
        return Choice(
            dict.fromkeys(sorted({name for name, _ in found}, key=self._age), ""),
            list({note.id: note for note, _ in notes if not note.is_forgotten_note}.values()),
            only_in=list(dict.fromkeys(store for _, store in (*found, *notes))),
        )

    def holders(self) -> dict[str, list[Archived]]:
        """Return the stores that have each session."""
        stores: dict[str, dict[Archived, None]] = {}
        for name, store, _ in self._found:
            stores.setdefault(name, {})[store] = None
        return {name: [s for s in self._stores if s in some] for name, some in stores.items()}

    def excluded(self, exclude: Selection) -> Choice:
        """Return the sessions that began where an entry names.

        One that is merely held back stays.
        """
        origins = ((each, self._origin(each)) for each in {*self._sessions, *self._archived})
        return Choice(self._with_copies(i for i, o in origins if o and exclude.names(o.start)))

    def matching(self, matcher: TextMatcher, progress: Progress) -> Choice:
        found = {
            episode.session_id
            for store in self._stores
            for episode in store.episodes()
            if matcher.is_in_episode(episode)
        }
        found.update(
            i for i, (session, _) in self._sessions.items() if matcher.is_in(session.title)
        )
        progress.start(len(self._chains))
        read: dict[str, int] = {}
        for store, chain in self._chains:
            is_new = chain.chunks > read.get(chain.id, 0) and found.isdisjoint(chain.session_ids)
            if is_new and _holds(store, chain, matcher):
                found.update(chain.session_ids[-1:])
            read[chain.id] = chain.chunks
            progress.advance(1)
        notes = {
            note.id: note
            for store in self._stores
            for note in notes_of(store)
            if matcher.is_in_bytes(note.data)
        }
        return Choice(self._with_copies(found), list(notes.values()), matcher=matcher)

    def described(self, choice: Choice, rules: Viewer) -> Iterator[ListedSession]:
        """List the chosen sessions, without the project and title of any that the caller may not
        see.
        """
        projects = Projects(self._origins, rules.joins)

        def shown(text: str) -> str:
            return rules.redactor.text(choice.matcher.hidden_in(text) if choice.matcher else text)

        for session_id, fork_of in choice.sessions.items():
            session, episodes = self._sessions.get(session_id, (None, 0))
            origin = self._origin(session_id)
            is_withheld = origin and rules.withholds(origin, session_id)
            project = shown(projects.label(origin)) if origin else ""
            yield ListedSession(
                session_id=session_id,
                project="(local-only)" if is_withheld else project,
                host=origin.host if origin else "",
                person=origin.person if origin else "",
                title=shown(session.title) if session and not is_withheld else "",
                ended=session.ended if session else "",
                episodes=episodes,
                fork_of=fork_of or None,
            )

    def chains(self) -> list[Chain]:
        return [chain for _, chain in self._chains]

    def is_most(self, sessions: int) -> bool:
        return sessions > max(_FEW, len({*self._sessions, *self._archived}) // 2)

    def is_held(self, session_id: str) -> bool:
        return self._origin(session_id) is not None

    def _origin(self, session_id: str) -> Origin | None:
        if row := self._sessions.get(session_id):
            return row[0].origin
        return chain.origin if (chain := self._archived.get(session_id)) else None

    def forks_of(self, session_ids: Iterable[str]) -> dict[str, str]:
        """Return these sessions and their forks, in the form of a `Choice`."""
        chosen = dict.fromkeys(sorted(session_ids, key=self._age), "")
        parents = {i: session.forked_from for i, (session, _) in self._sessions.items()}
        # A shared episode may have been stored from the fork first. Its parent is no fork.
        pairs = [(parent, fork) for fork, parent in parents.items()]
        chains, holders, more = [chain for _, chain in self._chains], self.holders(), dict(chosen)
        while more:
            for store in dict.fromkeys(store for each in more for store in holders.get(each, ())):
                pairs += (pair for pair in store.shared(more) if parents.get(pair[0]) != pair[1])
            more = left_without_lines(chains, set(chosen)) | {
                fork: parent for parent, fork in pairs if parent in chosen and fork not in chosen
            }
            chosen |= more
        return chosen

    def _with_copies(self, session_ids: Iterable[str]) -> dict[str, str]:
        """Add the sessions' forks, and what they have replaced under another session's id.

        A history's prompts may name no session, khipumaq 0.1 took a subagent for one, and Codex
        gives what it imports a new one.
        """
        chosen = self.forks_of(session_ids)
        complete = {i for i, (s, _) in self._sessions.items() if not (s.partial or s.has_imports)}
        copies = {
            chain.session_ids[-1]: original
            for store, chain in (self._chains if chosen else ())
            if chain.session_ids and chain.session_ids[-1] not in complete
            for original in _originals(store, chain)
            if original in chosen
        }
        return chosen | {copy: original for copy, original in copies.items() if copy not in chosen}

    def _age(self, session_id: str) -> tuple[str, str]:
        row = self._sessions.get(session_id)
        return row[0].ended if row else "", session_id


def _holds(store: Archived, chain: Chain, matcher: TextMatcher) -> bool:
    chunks = archive.intact_chunks(store, chain)
    return matcher.is_in_origin(chain.origin) or any(map(matcher.is_in_bytes, chunks))


def _originals(store: Archived, chain: Chain) -> list[str]:
    """Return the sessions that the chain is a copy of, if its episodes are such as give way."""
    if not has_parser(chain):
        return []
    parser = new_parser(chain)
    gives_way = parser.is_lesser or chain.of_outlines
    if not (gives_way or parser.may_import):
        return []
    for plain in archive.intact_chunks(store, chain):
        feed(parser, plain)
    if parser.imported_from:
        return [parser.imported_from]
    episodes = parser.harvest(chain.origin, open_end=True).episodes
    if gives_way:
        return [each.session_id for each in store.get([e.key for e in episodes]).values()]
    replies = [each.key for each in episodes if each.stands_in_for and each.response]
    sessions = dict.fromkeys(each.session_id for each in store.get(replies).values())
    return [each for each in sessions if _never_parts_from(replies, each, store)]


def _never_parts_from(imported: list[str], session_id: str, store: Archived) -> bool:
    """Whether a session has the last imported reply, or the import has the session's last.

    Any other only opens with the same words.
    """
    keys = [member.key for member in store.members(session_id) if not member.agent_id]
    replies = [episode for episode in store.get(keys).values() if episode.response]
    has_last = any(imported[-1] in episode.replaces for episode in replies)
    return has_last or any(not set(imported).isdisjoint(each.replaces) for each in replies[-1:])


def claims_holding(matcher: TextMatcher, ledgers: Iterable[Ledger]) -> set[str]:
    """Return the claims that hold the text, also ended ones and in the reasons for
    overriding them.
    """
    claims = (claim for ledger in ledgers for claim in ledger.claims + ledger.ended)
    return {
        claim.id
        for claim in claims
        for words in (
            claim.subject,
            claim.branch,
            *claim.names,
            *(o.reason for o in claim.overrides),
        )
        if matcher.is_in(words)
    }
