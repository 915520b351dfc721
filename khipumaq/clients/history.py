"""A client's history of prompts, which outlives the sessions' transcripts."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.clients.commands import is_steering
from khipumaq.clients.fields import identifier, text
from khipumaq.clients.parser import Parser
from khipumaq.clients.source import (
    Bundle,
    BundledSession,
    OnError,
    OpenedBundle,
    RawRecord,
    Source,
    StartingPlace,
    mark_of,
)
from khipumaq.clients.thread import Draft, Moment, day_twin
from khipumaq.clients.trail import Folders
from khipumaq.model import Json, derived_key
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.times import read_time

FILE_NAME = "history.jsonl"


class HistoryParser(Parser):
    """Parses a prompt history.

    Each prompt stands only until its transcript's episode replaces it.
    """

    is_lesser: ClassVar[bool] = True
    known_kinds: ClassVar[frozenset[str]] = frozenset([""])

    count: int = 0
    new: list[Draft] = field(default_factory=list)

    @staticmethod
    def words(record: Json) -> tuple[str, bool]:
        """Return the prompt as its transcript would have it, and whether it lacks a paste."""
        raise NotImplementedError

    @classmethod
    def twin_of_prompt(cls, record: Json) -> str:
        if _named_session(record):
            return ""
        return day_twin(text(record.get("project")), _time(record), cls.words(record)[0])

    @staticmethod
    def folders(record: Json) -> Folders:
        return Folders(text(record.get("project")))

    @staticmethod
    def time_of(record: Json) -> str:
        return _time(record)

    def gap_moment(self) -> Moment | None:
        """Return no moment, since the gap is marked in the transcript itself."""
        return None

    def feed(self, record: Json) -> None:
        self.ts = _time(record) or self.ts
        self.session_id = _session_id(record)
        words, has_lost_paste = self.words(record)
        if is_steering(words):
            return
        if twin := self.twin_of_prompt(record):
            key = derived_key(twin)
        elif has_lost_paste:
            key = self.echoes.next_by_time(self.session_id, self.ts)
        else:
            key = self.echoes.next(self.session_id, words)
        self.count += 1
        moment = Moment(self.ts, self.session_id)
        draft = Draft(key, key, key, self.count, moment, self.ts, self.ts, words)
        draft.version, draft.twin = 0, twin
        self.new.append(draft)

    def drafts(self, open_end: bool) -> list[Draft]:
        drafts, self.new = self.new, []
        return drafts


class History(Bundle):
    parser: type[HistoryParser]
    folders = ()
    repeats_others = True

    def __init__(self, main: Source, field_name: str) -> None:
        self.client, self.family = main.client, f"{main.client}-history"
        self._main, self._field = main, field_name

    def roots(self, dirs: Dirs) -> list[Path]:
        return self._main.roots(dirs)

    def windows_roots(self, windows: Windows) -> list[Path]:
        return self._main.windows_roots(windows)

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        if os.path.lexists(root / FILE_NAME):
            yield root / FILE_NAME

    def owns(self, path: PurePath) -> bool:
        return path.name == FILE_NAME and path.parent.parent.name != "projects"

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)

    def sessions_in(self, file: OpenedBundle) -> Iterator[BundledSession]:
        sessions: dict[str, list[tuple[int, Json]]] = {}
        for line, record in file.records():
            if not isinstance(record.get(self._field), str):
                file.report(line, f"a record without a prompt in `{self._field}`")
            elif not is_steering(record[self._field].strip()):
                sessions.setdefault(_session_id(record), []).append((line, record))
        for session_id, lines in sessions.items():
            place = StartingPlace(text(lines[0][1].get("project")))
            version = mark_of(*(record for _, record in lines))
            yield BundledSession(session_id, version, place, partial(self._entries, lines))

    def _entries(self, lines: list[tuple[int, Json]]) -> Iterator[RawRecord]:
        repeats: Counter[int] = Counter()
        for line, record in lines:
            mark = mark_of(_time(record), record[self._field])
            repeats[mark] += 1
            yield RawRecord(mark_of(mark, repeats[mark]), line, record, ts=_time(record))

    def twin(self, record: Json) -> str:
        return self.parser.twin_of_prompt(record)


def _time(record: Json) -> str:
    return read_time(record.get("timestamp") or record.get("ts"))


def _named_session(record: Json) -> str:
    # The first releases of Codex to keep a history called it a conversation.
    names = ("sessionId", "session_id", "conversation_id")
    return next(filter(None, (identifier(record.get(name)) for name in names)), "")


def _session_id(record: Json) -> str:
    """Return the prompt's session. Prompts that name none are grouped by folder and day."""
    day = _time(record)[:10]
    return _named_session(record) or derived_key("history", text(record.get("project")), day)
