"""Makes a Claude Code transcript's archived records fit to be resumed."""

import re
from pathlib import Path
from typing import Any

from khipumaq.resuming.folders import Move
from khipumaq.resuming.work import LeftOut, is_altered
from khipumaq.sources.claude.prompts import typed
from khipumaq.sources.fields import Json, listed, mapping, text
from khipumaq.sources.marks import ATTACHMENT_START, IMAGE_MARK
from khipumaq.text import MARK_START

_MARKS = [mark.encode() for mark in (MARK_START, IMAGE_MARK, ATTACHMENT_START, "\ufffd")]
# What ties a record into the conversation.
_ENVELOPE = (
    *("parentUuid", "isSidechain", "agentId", "uuid", "timestamp"),
    *("userType", "cwd", "sessionId", "version", "gitBranch"),
)


class ClaudeMender:
    """Takes one transcript's records in order. `outputs` is its `tool-results` folder here."""

    def __init__(self, move: Move, outputs: Path, left_out: LeftOut) -> None:
        self._move, self._outputs, self._left_out = move, outputs, left_out
        session = re.escape(outputs.parent.name)
        self._output_path = re.compile(
            rf"\A(<persisted-output>\n[^\n]*?saved to: )[^\n]*{session}[/\\]tool-results[/\\]"
        )
        self._uuids: set[str] = set()
        self._last = self._before_gap = ""

    def note_gap(self) -> None:
        """A line could not be archived."""
        self._left_out.damaged_lines += 1
        self._before_gap = self._last

    def mend(self, record: Json, line: bytes) -> Json:
        record = self._bridged(record)
        if "cwd" in record:
            record = record | {"cwd": self._move(record["cwd"])}
        if b"<persisted-output>" in line and record.get("type") == "user":
            record = self._with_blocks(record, [self._relinked(b) for b in _blocks(record)])
        if any(mark in line for mark in _MARKS):
            record = self._without_images(self._without_thinking(record))
        return record

    def _bridged(self, record: Json) -> Json:
        # The client follows `parentUuid` from the end, and would lose all that is before a gap.
        parent = text(record.get("parentUuid"))
        if parent and self._before_gap and parent not in self._uuids:
            record = record | {"parentUuid": self._before_gap}
        if uuid := text(record.get("uuid")):
            self._uuids.add(uuid)
            self._last = uuid
        return record

    def _relinked(self, block: Any) -> Any:
        if not isinstance(content := mapping(block).get("content"), str):
            return block
        moved = self._output_path.sub(lambda found: f"{found[1]}{self._outputs}/", content)
        return block | {"content": moved}

    def _without_thinking(self, record: Json) -> Json:
        blocks = _blocks(record)
        kept = [block for block in blocks if not _is_spoilt_thinking(mapping(block))]
        if len(kept) == len(blocks):
            return record
        if record.get("type") != "assistant":
            return self._with_blocks(record, kept)
        self._left_out.reasoning += len(blocks) - len(kept)
        if kept:
            return self._with_blocks(record, kept)
        return _placeholder(record, "Thinking that held a secret was left out.")

    def _without_images(self, record: Json) -> Json:
        attachment = mapping(record.get("attachment"))
        file = mapping(mapping(attachment.get("content")).get("file"))
        if note := self._left_out.note_for(file.get("base64")):
            # The client would make an image of this again.
            return _placeholder(record, f"[{note}]")
        # Beside the person's words, the note must not pass for more of them.
        has_words = typed(_blocks(record) or attachment.get("prompt"))
        form = "<system-reminder>[{}]</system-reminder>" if has_words else "[{}]"
        # Other records repeat a request, and so its images.
        left_out = self._left_out if record.get("type") in ("user", "attachment") else LeftOut()
        mended = dict(record)
        for name in ("message", "attachment", "rendered"):
            if name in record:
                mended[name] = _noted(record[name], form, left_out)
        return mended

    @staticmethod
    def _with_blocks(record: Json, blocks: list[Any]) -> Json:
        if not _blocks(record):
            return record
        return record | {"message": record["message"] | {"content": blocks}}


def _blocks(record: Json) -> list[Any]:
    return listed(mapping(record.get("message")).get("content"))


def _is_spoilt_thinking(block: Json) -> bool:
    is_signed = block.get("type") in ("thinking", "redacted_thinking")
    return is_signed and is_altered(*map(block.get, ("thinking", "signature", "data")))


def _placeholder(record: Json, words: str) -> Json:
    """A record that no model is sent. Others name this one's `uuid`, so it cannot just go."""
    envelope = {name: record[name] for name in _ENVELOPE if name in record}
    about = {"type": "system", "subtype": "informational", "level": "info", "isMeta": False}
    return envelope | about | {"content": words}


def _noted(value: Any, form: str, left_out: LeftOut) -> Any:
    """The value, with a note in this form in the place of each image that has no data."""
    if isinstance(value, list):
        return [_noted(item, form, left_out) for item in value]
    if not isinstance(value, dict) or value.get("type") == "tool_use":
        return value
    if value.get("type") in ("image", "document"):
        source = mapping(value.get("source")) or value
        is_text = source.get("type") == "text"
        if not is_text and (note := left_out.note_for(source.get("data") or source.get("url"))):
            return {"type": "text", "text": form.format(note)}
    return {name: _noted(item, form, left_out) for name, item in value.items()}
