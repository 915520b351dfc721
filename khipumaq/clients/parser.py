"""What every client's parser shares: its saved state, and turning drafts into records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from msgspec import convert, field, structs

from khipumaq.clients import titles
from khipumaq.clients.fields import BadRecordError, State, identifier, mapping, text
from khipumaq.clients.steps import NAME_LIMIT
from khipumaq.clients.thread import Draft, Echoes, Moment, Thread
from khipumaq.clients.trail import (
    FOLDERS_RECORD,
    LEFT_OUT,
    LEFT_OUT_RECORD,
    LIFTED_RECORD,
    NOWHERE,
    Folders,
    Gap,
    Move,
    Role,
    Trail,
)
from khipumaq.marks import KEPT_KEYS_FIELD
from khipumaq.model import (
    REVISION,
    Batch,
    Episode,
    Json,
    Member,
    Origin,
    Place,
    Request,
    Session,
    TitleRank,
    Tokens,
)
from khipumaq.text import one_line
from khipumaq.times import read_time

# Records that khipumaq adds to the archive, beside the client's own.
SIDE_RECORD = "khipumaq.side"
SPILLED_RECORD = "khipumaq.spilled"
DAMAGED_RECORD = "khipumaq.damaged"
KEYS_RECORD = "khipumaq.keys"

# An episode's origin until the harvest tells the rest of it.
_UNKNOWN = Origin("", "", "", "", "")


class Parser(State):
    """Reads one transcript's records in order.

    The fields are the whole state and are saved with the read position, so reading a file in
    pieces gives what reading it whole does.
    """

    # Its file has only a part of a session, and gives way to the transcript.
    is_lesser: ClassVar[bool] = False
    # Its client can import another client's sessions.
    may_import: ClassVar[bool] = False
    # Its records name no `cwd`, so the session stays where it began.
    stays_put: ClassVar[bool] = False
    # The kinds of record that it reads, or knows to hold nothing that was said. See `kind_of`.
    known_kinds: ClassVar[frozenset[str]] = frozenset()

    # The time of the latest record that had one; at first, the file's.
    ts: str
    session_id: str = ""
    forked_from: str = ""
    title: str = ""
    title_rank: int = 0
    # The time span of each session that this file has episodes of.
    spans: dict[str, tuple[str, str]] = field(default_factory=dict)
    # The branch that the session is on now, and that of its latest episode, with its number.
    branch: str = ""
    last_branch: tuple[int, str] = (0, "")
    has_own_words: bool = False
    has_imports: bool = False
    # The session that those are from, where the client says so.
    imported_from: str = ""
    echoes: Echoes = field(default_factory=Echoes)
    # Where a key is a digest of words that were redacted since: the key that it had before.
    kept_keys: dict[str, str] = field(default_factory=dict)
    trail: Trail = field(default_factory=Trail)
    # Made before a move to other folders, and not harvested yet.
    ready: list[tuple[Episode, Member]] = field(default_factory=list)
    # Not harvested yet either. See `Batch`.
    left_out: dict[str, tuple[Place, ...]] = field(default_factory=dict)
    requests: dict[str, Request] = field(default_factory=dict)

    @staticmethod
    def kind_of(record: Json) -> str:
        """Name a record's type, as `type` or `type/subtype`, for the report on unknown ones."""
        return text(record.get("type"))

    @staticmethod
    def folders(record: Json) -> Folders:
        """Return the folders that a record names, for a client that notes them as it goes."""
        return NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        """Say whether a record opens a turn, without reading it."""
        return Role.PROMPT

    @staticmethod
    def time_of(record: Json) -> str:
        return read_time(record.get("timestamp"))

    @staticmethod
    def lasting_id(record: Json) -> str:
        """Return the id by which a record is known in a fork that names another folder for it."""
        return ""

    @classmethod
    def own_ids(cls, records: Iterator[Json]) -> Iterator[str]:
        """Yield the ids by which a fork of this whole transcript would be known."""
        return iter(())

    @staticmethod
    def queue_change(record: Json) -> int:
        """Say how many prompts a record adds to those that wait for a turn, or takes away."""
        return 0

    def start_in(self, folder: str) -> None:
        if self.stays_put:
            self.trail.cwd = self.trail.cwd or folder

    def stand_ins(self, records: list[Json]) -> list[Json]:
        """Return what the client needs in the place of a turn's records to resume without them."""
        return []

    def twin_of(self, record: Json) -> str:
        """Return the `twin` that a prompt would have had, if it had been read."""
        return ""

    def gap_moment(self) -> Moment | None:
        """Say whose turn was just left out. None if it needs no mark."""
        return Moment(self.ts, self.session_id)

    def begin(self, source_file: str) -> None:
        """Learn what the file's name says."""

    @property
    def session_ids(self) -> list[str]:
        """The sessions that the file has lines of."""
        return list(dict.fromkeys([*self.spans, self.session_id]))

    @property
    def related_sessions(self) -> list[str]:
        """Its sessions, and a key that leads to any session which it is a copy of."""
        return self.session_ids

    @property
    def is_partial(self) -> bool:
        """Whether the file says less of its session than the session's own file would."""
        return self.is_lesser or not self.has_own_words

    def read(self, record: Json) -> None:
        """Take the next record. Raises BadRecordError for one that makes no sense."""
        kind = record.get("type")
        if pairs := record.get("keys" if kind == KEYS_RECORD else KEPT_KEYS_FIELD):
            self.kept_keys |= {new: old for new, old in mapping(pairs).items() if identifier(old)}
        try:
            if kind == FOLDERS_RECORD:
                self._move(convert(record["move"], Move), open_end=True)
            elif kind == LEFT_OUT_RECORD:
                self._mark(gap := convert(record["gap"], Gap))
                self.left_out |= dict.fromkeys(
                    convert(record.get("ids", []), list[str]), gap.places
                )
                self.trail.cwd = text(record.get("cwd"))
            elif kind == LIFTED_RECORD:
                self.trail.lifted = convert(record["gaps"], list[Gap])
            elif kind != KEYS_RECORD:
                self._follow(record)
                self.feed(record)
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            # A shape that nobody foresaw must not stop the sweep. The line is in the archive, so
            # `reindex` picks it up once the parser has been repaired.
            reason = (
                f"a record that khipumaq failed on ({type(error).__name__}); please report this"
            )
            raise BadRecordError(reason) from error

    def feed(self, record: Json) -> None:
        raise NotImplementedError

    def drafts(self, open_end: bool) -> Iterable[Draft]:
        raise NotImplementedError

    def harvest(self, origin: Origin, open_end: bool) -> Batch:
        """Return the records that changed since the last harvest; with `open_end`, unfinished ones
        too.
        """
        self._take(self.drafts(open_end))
        batch, origins = Batch(), {_UNKNOWN: origin}
        for episode, member in self.ready:
            if (partial := episode.origin) not in origins:
                origins[partial] = origin.with_places(partial.current, partial.earlier)
            batch.episodes.append(structs.replace(episode, origin=origins[partial]))
            batch.members.append(member)
        self.ready, batch.left_out, self.left_out = [], self.left_out, {}
        batch.requests, self.requests = list(self.requests.values()), {}
        batch.sessions = [self._session(session_id, origin) for session_id in self.spans]
        rekey(batch, self.kept_keys)
        return batch

    def _take(self, drafts: Iterable[Draft]) -> None:
        """Make episodes of drafts, under the folders that the session has worked in by now."""
        trail = self.trail
        visited = tuple(visit.place for visit in trail.visits)
        origin = structs.replace(_UNKNOWN, current=trail.here, earlier=visited)
        for draft in drafts:
            if not (draft.prompt or draft.response or draft.calls):
                # A prompt that is only an image, and no more has happened.
                continue
            if trail.left_behind.get(draft.key) == draft.version:
                continue
            moment = draft.moment
            self._add(_episode(draft, origin, trail.fills(draft.began)), draft.clock)
            self._note(draft, moment.session_id)
            if moment.copied_from and moment.copied_from != moment.session_id:
                self.forked_from = self.forked_from or moment.copied_from

    def _add(self, episode: Episode, clock: str) -> None:
        place = f"{clock} {episode.number:07}"
        self.ready.append(
            (episode, Member(episode.session_id, episode.key, place, episode.agent_id))
        )

    def _follow(self, record: Json) -> None:
        """Note a folder that no `khipumaq.folders` line has named, as in older archives."""
        trail, named = self.trail, self.folders(record)
        if not named.workdirs and named.cwd in ("", trail.cwd):
            return
        folders, trail.cwd = named.all(trail.cwd), named.cwd or trail.cwd
        if not {place.cwd for place in trail.here}.issuperset(folders):
            move = Move(tuple(map(Place, folders)), self.time_of(record) or self.ts)
            self._move(move, open_end=False)

    def _move(self, move: Move, open_end: bool) -> None:
        drafts = list(self.drafts(open_end))
        self._take(drafts)
        if open_end:
            self.trail.left_behind = {d.key: d.version for d in drafts if not d.response}
        self.trail.move(move)

    def _mark(self, gap: Gap) -> None:
        """Put an episode that says so in the place of a turn that was left out."""
        if [read_time(gap.since), read_time(gap.until)] != [gap.since, gap.until] or not gap.key:
            raise BadRecordError("a mark of a turn that was left out, which is damaged")
        trail, self.ts = self.trail, gap.until
        trail.gaps = [*(old for old in trail.gaps if old.key != gap.key), gap]
        if not (moment := self.gap_moment()):
            return
        moment.ts = gap.since
        draft = Draft(gap.key, gap.key, gap.key, 0, moment, gap.since, gap.since, LEFT_OUT)
        origin = structs.replace(_UNKNOWN, earlier=tuple(visit.place for visit in trail.visits))
        self._add(_episode(draft, origin, []), gap.since)
        self._widen(moment.session_id, gap.since, gap.until)
        self.has_own_words |= not moment.subagent

    def _widen(self, session_id: str, began: str, until: str) -> None:
        started, ended = self.spans.get(session_id, (began, until))
        self.spans[session_id] = (min(started, began), max(ended, until))

    def note_time(self, value: object) -> None:
        self.ts = read_time(value) or self.ts

    def count_tokens(self, request_id: str, tokens: Tokens, moment: Moment) -> None:
        """Note what a request to the model took.

        The id must be the same in every copy of the request, and in no other request. Of several
        reports of one request, the one with the most output counts.
        """
        earlier = self.requests.get(request_id)
        if tokens != Tokens() and (not earlier or tokens.output > earlier.tokens.output):
            ts, model = earlier.ts if earlier else moment.ts, moment.model[:NAME_LIMIT]
            self.requests[request_id] = Request(
                request_id, moment.session_id, ts, model, tokens, bool(moment.copied_from)
            )

    def entitle(self, title: object, rank: int) -> None:
        """Offer a title.

        Of two with one rank the first stays, but of the client's own names the last.
        """
        better = rank > self.title_rank or rank == self.title_rank >= TitleRank.GENERATED
        if better and (line := one_line(text(title), titles.TITLE_LENGTH)):
            self.title, self.title_rank = line, rank

    def _note(self, draft: Draft, session_id: str) -> None:
        moment = draft.moment
        self._widen(session_id, draft.began, moment.ts)
        if moment.subagent or moment.agent_id:
            self.entitle(draft.prompt, TitleRank.BRIEF)
        else:
            self.has_own_words |= not draft.stands_in_for
            self.has_imports |= bool(draft.stands_in_for)
            if self.title_rank < TitleRank.PROMPT and draft.opener == draft.turn:
                self.entitle(*titles.of_prompt(draft.prompt, draft.number <= 1))
                self.entitle(draft.response, TitleRank.BRIEF)
            if moment.branch and draft.number >= max(1, self.last_branch[0]):
                self.last_branch = (draft.number, moment.branch)

    def _session(self, session_id: str, origin: Origin) -> Session:
        started, ended = self.spans[session_id]
        partial = self.is_partial
        session = Session(
            session_id=session_id,
            origin=origin,
            started=started,
            ended=ended,
            title=self.title,
            title_rank=TitleRank.BRIEF if partial else self.title_rank,
            branch=(self.last_branch[1] or self.branch)[:NAME_LIMIT],
            forked_from="" if self.forked_from == session_id else self.forked_from,
            partial=partial,
            has_imports=self.has_imports,
            revision=REVISION,
        )
        # The others are sessions that it copied, which did not follow it.
        return session.with_visits(*self.trail.visits) if session_id == self.session_id else session


def rekey(batch: Batch, keys: Mapping[str, str]) -> None:
    """Replace these keys wherever the batch's episodes and members name them."""
    if not keys:
        return

    def kept(key: str) -> str:
        return keys.get(key, key)

    batch.members = [structs.replace(member, key=kept(member.key)) for member in batch.members]
    batch.episodes = [
        structs.replace(
            episode,
            key=kept(episode.key),
            turn=kept(episode.turn),
            opener=kept(episode.opener),
            twin=kept(episode.twin),
            replaces=tuple(map(kept, episode.replaces)),
            steps=tuple(structs.replace(step, id=kept(step.id)) for step in episode.steps),
        )
        for episode in batch.episodes
    ]


def _episode(draft: Draft, origin: Origin, marks: list[str]) -> Episode:
    moment = draft.moment
    return Episode(
        key=draft.key,
        session_id=moment.session_id,
        origin=origin,
        ts=moment.ts,
        turn=draft.turn,
        opener=draft.opener,
        user_message=draft.prompt,
        response=draft.response,
        reasoning=draft.reasoning,
        steps=tuple(call.step() for call in draft.calls),
        model=moment.model[:NAME_LIMIT],
        branch=moment.branch[:NAME_LIMIT],
        subagent=moment.subagent,
        agent_id=moment.agent_id,
        number=draft.number,
        version=draft.version,
        copied=bool(moment.copied_from),
        replaces=(*draft.replaces, *marks),
        twin=draft.twin,
        stands_in_for=draft.stands_in_for,
        revision=REVISION,
    )


class Dialogue(Parser):
    """A parser for one plain conversation. A subclass calls `ask`, `reply` and `answer`."""

    thread: Thread = field(default_factory=Thread)
    # Set in a subagent's file.
    agent_id: str = ""
    model: str = ""
    # The latest reply, and the client's id of it.
    last: Draft | None = None
    last_id: str = ""

    def drafts(self, open_end: bool) -> list[Draft]:
        return self.thread.take(open_end)

    def moment(self) -> Moment:
        subagent = bool(self.agent_id)
        return Moment(
            self.ts, self.session_id, self.model, subagent=subagent, agent_id=self.agent_id
        )

    def gap_moment(self) -> Moment | None:
        return self.moment()

    def ask(self, key: str, words: str, mid_turn: bool = False) -> None:
        self.thread.ask(key, words, self.moment(), mid_turn)
        self.last = None

    def reply(self, key: str, words: str, reply_id: str) -> None:
        self.thread.reply(key, words, self.moment())
        self.last, self.last_id = self.thread.changed[key], reply_id

    def amend(self, words: str, reply_id: str) -> bool:
        """If this is the latest reply again, keep the longer text and return True."""
        last = self.last
        if not last or reply_id != self.last_id or self.thread.count > last.number + 1:
            return False
        if words.startswith(last.response) and words != last.response:
            # Once the state has been saved and loaded, the thread's is another object.
            self.last = next((d for d in self.thread.waiting if d.key == last.key), last)
            self.last.response = words
            self.thread.touch(self.last)
            return True
        return last.response.startswith(words)

    def answer(self, call_id: str, output: str, failed: bool) -> None:
        """Give a call its result, unless it has one."""
        if (found := self.thread.find(call_id)) and not found[1].done:
            found[1].answer(output, failed)
            self.thread.touch(found[0])
