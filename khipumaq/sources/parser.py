"""What every client's parser shares: its saved state, and turning drafts into records."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from msgspec import Struct, field, structs

from khipumaq.model import Batch, Episode, Member, Origin, Session, TitleRank
from khipumaq.sources.echoes import Echoes
from khipumaq.sources.fields import BadRecordError, Json, identifier, mapping, text
from khipumaq.sources.steps import NAME_LIMIT
from khipumaq.sources.thread import Draft
from khipumaq.text import one_line
from khipumaq.times import read_time

TITLE_LENGTH = 100

# Records that khipumaq adds to the archive, beside the client's own.
SIDE_RECORD = "khipumaq.side"
SPILLED_RECORD = "khipumaq.spilled"
DAMAGED_RECORD = "khipumaq.damaged"
KEYS_RECORD = "khipumaq.keys"


class Parser(Struct, omit_defaults=True):
    """Reads one transcript's records in order.

    The fields are the whole state and are saved with the read position, so reading a file in
    pieces gives what reading it whole does.
    """

    # Its file has only a part of a session, and gives way to the transcript.
    is_lesser: ClassVar[bool] = False

    # The time of the latest record that had one; at first, the file's.
    ts: str
    session_id: str = ""
    forked_from: str = ""
    title: str = ""
    title_rank: int = 0
    # The time span of each session that this file has episodes of.
    spans: dict[str, tuple[str, str]] = field(default_factory=dict)
    branch: str = ""
    has_own_words: bool = False
    echoes: Echoes = field(default_factory=Echoes)
    # Where a key is a digest of words that were redacted since: the key that it had before.
    kept_keys: dict[str, str] = field(default_factory=dict)

    def begin(self, source_file: str) -> None:
        """Learn what the file's name says."""

    @property
    def session_ids(self) -> list[str]:
        """The sessions that the file has lines of."""
        return list(dict.fromkeys([*self.spans, self.session_id]))

    def read(self, record: Json) -> None:
        """Take the next record. Raises BadRecordError for one that makes no sense."""
        if record.get("type") == KEYS_RECORD:
            pairs = mapping(record.get("keys")).items()
            self.kept_keys |= {new: old for new, old in pairs if identifier(old)}
            return
        try:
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
            # `reindex` picks it up once the parser has been mended.
            reason = (
                f"a record that khipumaq failed on ({type(error).__name__}); please report this"
            )
            raise BadRecordError(reason) from error

    def feed(self, record: Json) -> None:
        raise NotImplementedError

    def drafts(self, open_end: bool) -> Iterable[Draft]:
        raise NotImplementedError

    def harvest(self, origin: Origin, open_end: bool) -> Batch:
        """The records that changed since the last harvest; with `open_end`, unfinished ones too."""
        batch = Batch()
        for draft in self.drafts(open_end):
            if not (draft.prompt or draft.response or draft.calls):
                # A prompt that is only an image, and no more has happened.
                continue
            moment = draft.moment
            batch.episodes.append(_episode(draft, origin))
            place = f"{draft.clock} {draft.number:07}"
            batch.members.append(Member(moment.session_id, draft.key, place, moment.agent_id))
            self._note(draft, moment.session_id)
            if moment.copied_from and moment.copied_from != moment.session_id:
                self.forked_from = self.forked_from or moment.copied_from
        batch.sessions = [self._session(session_id, origin) for session_id in self.spans]
        rekey(batch, self.kept_keys)
        return batch

    def note_time(self, value: object) -> None:
        self.ts = read_time(value) or self.ts

    def entitle(self, title: object, rank: int) -> None:
        """A first prompt is the title until a better one comes; of real titles the last wins."""
        better = rank > self.title_rank or rank == self.title_rank >= TitleRank.GENERATED
        if better and (line := one_line(text(title), TITLE_LENGTH)):
            self.title, self.title_rank = line, rank

    def _note(self, draft: Draft, session_id: str) -> None:
        moment = draft.moment
        started, ended = self.spans.get(session_id, (draft.began, moment.ts))
        self.spans[session_id] = (min(started, draft.began), max(ended, moment.ts))
        if moment.subagent or moment.agent_id:
            self.entitle(draft.prompt, TitleRank.BRIEF)
        else:
            self.has_own_words = True
            # `/model opus` says nothing of the session; `/goal` with a sentence does.
            is_command = draft.prompt.startswith(("/", "!")) and draft.prompt.count(" ") < 3
            self.entitle(draft.prompt, TitleRank.COMMAND if is_command else TitleRank.PROMPT)

    def _session(self, session_id: str, origin: Origin) -> Session:
        started, ended = self.spans[session_id]
        partial = self.is_lesser or not self.has_own_words
        return Session(
            session_id=session_id,
            origin=origin,
            started=started,
            ended=ended,
            title=self.title,
            title_rank=TitleRank.BRIEF if partial else self.title_rank,
            branch=self.branch[:NAME_LIMIT],
            forked_from="" if self.forked_from == session_id else self.forked_from,
            partial=partial,
        )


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


def _episode(draft: Draft, origin: Origin) -> Episode:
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
        replaces=tuple(draft.replaces),
        twin=draft.twin,
    )
