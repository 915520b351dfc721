"""`~/.claude/transcripts/ses_*.jsonl`, where a plug-in of OpenCode copies prompts and calls.

It has no replies and no folder, so it is read only for a session that OpenCode's store lacks.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import ClassVar

import msgspec

from khipumaq.clients.claude.files import ClaudeCode
from khipumaq.clients.fields import BadRecordError, block_text, mapping, text
from khipumaq.clients.opencode.parser import Mirrored
from khipumaq.clients.opencode.prompts import typed
from khipumaq.clients.opencode.rows import FAMILY
from khipumaq.clients.source import OnError, Source, children
from khipumaq.clients.steps import Call
from khipumaq.model import Json, derived_key
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex

# For a result without an exit code, since there is no flag either.
_FAILURE = regex(r"\s*(?:error\b|fatal:|traceback \()", re.IGNORECASE)


class MirrorParser(Mirrored):
    is_lesser: ClassVar[bool] = True
    known_kinds: ClassVar[frozenset[str]] = frozenset(
        ("user", "assistant", "tool_use", "tool_result")
    )

    def begin(self, source_file: str) -> None:
        self.session_id = self.own_id = PurePath(source_file).stem

    def feed(self, record: Json) -> None:
        kind = record.get("type")
        self.note_time(record.get("timestamp"))
        if kind in ("user", "assistant"):
            if not isinstance(record.get("content"), str | list):
                raise BadRecordError(f"a {kind} record without content")
            self._message(kind, block_text(record["content"]).strip())
        elif kind == "tool_use":
            self._call(record)
        elif kind == "tool_result":
            call = self._unanswered(record) or self._call(record)
            self.answer(call.id, *_outcome(record.get("tool_output")))
        elif not isinstance(kind, str):
            raise BadRecordError("a record without a type")

    def _message(self, kind: str, words: str) -> None:
        if kind == "user" and (words := typed(words)):
            self.start_turn(words)
            self.ask(self.echo, words)
        elif words:
            self.reply(derived_key(self.session_id, self.ts, words), words, "")

    def _call(self, record: Json) -> Call:
        call = self.make_call(text(record.get("tool_name")), mapping(record.get("tool_input")))
        self.thread.call(derived_key(self.session_id, call.id), call, self.moment())
        return call

    def _unanswered(self, record: Json) -> Call | None:
        """Find the call that a result answers.

        There are no ids, and a call that raised never gets a result.
        """
        tool, arguments = text(record.get("tool_name")), mapping(record.get("tool_input"))
        calls = [
            call for _, call in self.thread.open_calls() if call.tool == tool and not call.done
        ]
        asked = MirrorParser(self.ts).make_call(tool, arguments).input
        return next(reversed([call for call in calls if call.input == asked] or calls), None)


class Mirror(Source):
    client = "opencode"
    parser = MirrorParser
    folders = ()
    repeats_others = True
    mirrors = FAMILY

    @property
    def folder_owner(self) -> str:
        return ClaudeCode.client

    def roots(self, dirs: Dirs) -> list[Path]:
        return ClaudeCode().roots(dirs)

    def windows_roots(self, windows: Windows) -> list[Path]:
        return ClaudeCode().windows_roots(windows)

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        return filter(self.owns, children(root / "transcripts", on_error)[1])

    def owns(self, path: PurePath) -> bool:
        return path.name.startswith("ses_") and path.suffix.lower() == ".jsonl"

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)


def _outcome(output: object) -> tuple[str, bool]:
    details = mapping(output)
    words = text(output) or text(details.get("error")) or text(details.get("output"))
    if details and not words and "output" not in details:
        words = text(details.get("preview")) or msgspec.json.encode(details).decode()
    if "exit" in details:
        return words, details["exit"] != 0
    return words, bool(details.get("error") or _FAILURE.match(words))
