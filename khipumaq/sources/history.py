"""The prompt histories of Claude Code and Codex, which outlive the sessions' transcripts."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.config import Places
from khipumaq.patterns import regex
from khipumaq.sources.bundle import Bundle, Opened, RawRecord, Strand, mark_of
from khipumaq.sources.claude import prompts as claude_prompts
from khipumaq.sources.claude.files import SPILLED_OUTPUT_LIMIT, ClaudeCode
from khipumaq.sources.codex import prompts as codex_prompts
from khipumaq.sources.codex.files import Codex
from khipumaq.sources.echoes import day_twin
from khipumaq.sources.fields import Json, derived_key, identifier, mapping, text
from khipumaq.sources.parser import Parser
from khipumaq.sources.source import OnError, Source, Workplace, read_side_file
from khipumaq.sources.thread import Draft, Moment
from khipumaq.sources.trail import Folders
from khipumaq.times import read_time
from khipumaq.windows import Windows

FILE_NAME = "history.jsonl"

# Alone, these only steer the client. Transcripts lack them, or have them in the next session.
_STEERING = regex(
    r"/(?:agents|clear|config|context|cost|doctor|exit|help|hooks|login|logout|mcp|model|new"
    r"|permissions|plugins?|quit|resume|rewind|status|usage)?|/resume\s.*"
)
_PASTE_MARK = regex(r"\[(?:Pasted|\.\.\.Truncated) text #(\d+)[^\]\n]*\]")
_PASTE_NAME = regex(r"\w{1,128}", re.ASCII)


class HistoryParser(Parser):
    """Each prompt is an open end, and an outline: the transcript's episode takes its place."""

    is_lesser: ClassVar[bool] = True

    count: int = 0
    new: list[Draft] = field(default_factory=list)

    @staticmethod
    def folders(record: Json) -> Folders:
        return Folders(text(record.get("project")))

    @staticmethod
    def time_of(record: Json) -> str:
        return _time(record)

    def gap_moment(self) -> Moment | None:
        """The transcript has the mark."""
        return None

    def feed(self, record: Json) -> None:
        self.ts = _time(record) or self.ts
        self.session_id = _session_id(record)
        words, has_lost_paste = _words(record)
        if twin := _twin(record):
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
    parser = HistoryParser
    folders = ()
    repeats_others = True

    def __init__(self, main: Source, field_name: str) -> None:
        self.client, self.family = main.client, f"{main.client}-history"
        self._main, self._field = main, field_name

    def roots(self, places: Places) -> list[Path]:
        return self._main.roots(places)

    def windows_roots(self, windows: Windows) -> list[Path]:
        return self._main.windows_roots(windows)

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        if os.path.lexists(root / FILE_NAME):
            yield root / FILE_NAME

    def owns(self, path: PurePath) -> bool:
        return path.name == FILE_NAME and path.parent.parent.name != "projects"

    def may_be_of(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)

    def strands(self, file: Opened) -> Iterator[Strand]:
        sessions: dict[str, list[tuple[int, Json]]] = {}
        for line, record in file.records():
            if not isinstance(record.get(self._field), str):
                file.report(line, f"a record without a prompt in `{self._field}`")
            elif not _STEERING.fullmatch(record[self._field].strip()):
                sessions.setdefault(_session_id(record), []).append((line, record))
        for session_id, lines in sessions.items():
            place = Workplace(text(lines[0][1].get("project")))
            version = mark_of(*(record for _, record in lines))
            yield Strand(session_id, version, place, partial(self._entries, lines))

    def _entries(self, lines: list[tuple[int, Json]]) -> Iterator[RawRecord]:
        repeats: Counter[int] = Counter()
        for line, record in lines:
            mark = mark_of(_time(record), record[self._field])
            repeats[mark] += 1
            yield RawRecord(mark_of(mark, repeats[mark]), line, record, ts=_time(record))

    def completed(self, path: Path, record: Json) -> Json:
        pastes = mapping(record.get("pastedContents"))
        if not pastes:
            return record
        cache = path.with_name("paste-cache")
        filled = {number: _filled(mapping(paste), cache) for number, paste in pastes.items()}
        return record | {"pastedContents": filled}

    def twin(self, record: Json) -> str:
        return _twin(record)


HISTORIES = (History(ClaudeCode(), "display"), History(Codex(), "text"))


def _filled(paste: Json, cache: Path) -> Json:
    if paste.get("type") == "image":
        return {name: value for name, value in paste.items() if name != "content"}
    name = text(paste.get("contentHash"))
    if "content" in paste or not _PASTE_NAME.fullmatch(name):
        return paste
    content = read_side_file(cache / f"{name}.txt", SPILLED_OUTPUT_LIMIT)
    return paste | {"content": content} if content else paste


def _time(record: Json) -> str:
    return read_time(record.get("timestamp") or record.get("ts"))


def _named_session(record: Json) -> str:
    # The first releases of Codex to keep a history called it a conversation.
    names = ("sessionId", "session_id", "conversation_id")
    return next(filter(None, (identifier(record.get(name)) for name in names)), "")


def _session_id(record: Json) -> str:
    """Prompts that name no session are gathered by folder and day."""
    day = _time(record)[:10]
    return _named_session(record) or derived_key("history", text(record.get("project")), day)


def _twin(record: Json) -> str:
    if _named_session(record):
        return ""
    return day_twin(text(record.get("project")), _time(record), _words(record)[0])


def _words(record: Json) -> tuple[str, bool]:
    """The prompt as its transcript would have it, and whether a paste is missing from it."""
    if not isinstance(display := record.get("display"), str):
        return codex_prompts.typed(text(record.get("text"))), False
    pastes, lost = mapping(record.get("pastedContents")), []

    def expand(mark: re.Match[str]) -> str:
        if content := text(mapping(pastes.get(mark[1])).get("content")):
            return f"<pasted_content>\n{content}\n</pasted_content>"
        lost.append(mark[1])
        return mark[0]

    return claude_prompts.typed(_PASTE_MARK.sub(expand, display), marked=True), bool(lost)
