"""Writes a session where Claude Code looks for it, with its records made fit to be resumed."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from khipumaq.clients.claude.prompts import typed
from khipumaq.clients.fields import listed, mapping, text
from khipumaq.clients.parser import DAMAGED_RECORD, SIDE_RECORD, SPILLED_RECORD
from khipumaq.clients.restoring.versions import Version
from khipumaq.clients.restoring.work import (
    LeftOut,
    Move,
    RestoreJob,
    by_name,
    is_altered,
    is_ours,
    is_plain,
    spelled,
)
from khipumaq.marks import ATTACHMENT_START, IMAGE_MARK, MARK_START
from khipumaq.model import Json
from khipumaq.notices import Notice

_MARKS = [mark.encode() for mark in (MARK_START, IMAGE_MARK, ATTACHMENT_START, "\ufffd")]
# What ties a record into the conversation.
_ENVELOPE = (
    *("parentUuid", "isSidechain", "agentId", "uuid", "timestamp"),
    *("userType", "cwd", "sessionId", "version", "gitBranch"),
)

_MAX_SLUG = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
# These send the client back to a folder of the machine that wrote them.
_OF_THE_OLD_PLACE = ("worktree-state", "relocated")
# What one person allowed, or connected the session to, is not another's choice.
_OF_THE_PERSON = ("permission-mode", "bridge-session")


class ClaudeRecordFixer:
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
        """Note that a line is missing here, because it could not be archived."""
        self._left_out.damaged_lines += 1
        self._before_gap = self._last

    def fix(self, record: Json, line: bytes) -> Json:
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
        fixed = dict(record)
        for name in ("message", "attachment", "rendered"):
            if name in record:
                fixed[name] = _noted(record[name], form, left_out)
        return fixed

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
    """Return a record that no model is sent.

    Others name this one's `uuid`, so it cannot just go.
    """
    envelope = {name: record[name] for name in _ENVELOPE if name in record}
    about = {"type": "system", "subtype": "informational", "level": "info", "isMeta": False}
    return envelope | about | {"content": words}


def _noted(value: Any, form: str, left_out: LeftOut) -> Any:
    """Return the value, with a note in this form in the place of each image that has no data."""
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


def slug(folder: str) -> str:
    """Return Claude Code's name for a folder. Lengths are counted in UTF-16, as in JavaScript."""
    units = memoryview(folder.encode("utf-16-le", "replace")).cast("H")
    name = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _MAX_SLUG:
        return name
    number = 0
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number, digits = min(number, 2**32 - number), ""
    while number:
        number, digit = divmod(number, 36)
        digits = _DIGITS[digit] + digits
    return f"{name[:_MAX_SLUG]}-{digits or 0}"


class ClaudeWriter:
    def __init__(self, work: RestoreJob) -> None:
        self._work, self._id = work, work.session.session_id
        self._projects = work.root / "projects"

    def transcripts(self, versions: list[Version]) -> list[Version]:
        """Return the versions of the conversation itself."""
        mains = [version for version in versions if not version.name.startswith("agent-")]
        named = [version for version in mains if version.name == f"{self._id}.jsonl"]
        if found := [v for v in named if any(map(_is_message, v.records())) or v.is_cut]:
            return found
        # An early release went on under a new id in the same file, and people rename files.
        return [version for version in mains if any(map(self._is_own, version.records()))]

    def copies(self, main: Version) -> list[Path]:
        """Return the session's files that are here already, the newest first."""
        files = filter(Path.is_file, self._projects.glob(f"*/{self._id}.jsonl"))
        return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)

    def write(self, main: Version, versions: list[Version], is_moved: bool) -> Path:
        """Write the session's files, and return its main one.

        With `is_moved`, a copy in another folder does not count.
        """
        copies = self.copies(main)
        target = self._projects / self._slug(main) / f"{self._id}.jsonl"
        if copies and not is_moved:
            target = copies[0]
        elif copies and target not in copies:
            self._work.notices.append(
                Notice(
                    "restore",
                    f"The session is also in {copies[0].parent}. From here on, the two go their own"
                    " ways.",
                )
            )
        self._place(main, target, target, is_needed=True)
        agents = (version for version in versions if version.name.startswith("agent-"))
        for group in by_name(agents).values():
            agent = self._work.choose(group)
            if file := self._agent_file(agent, target):
                self._place(agent, file, target, is_needed=False)
        return target

    def _slug(self, main: Version) -> str:
        folder, cwd = self._work.folder, main.chain.origin.cwd
        was = main.parts[-2] if "projects" in main.parts[-3:-2] else ""
        if not folder and re.fullmatch(r"[A-Za-z0-9-]{1,255}", was):
            return was
        return slug(folder or cwd or "unknown")

    def _agent_file(self, agent: Version, session_file: Path) -> Path | None:
        parts = agent.parts
        below = parts[parts.index("subagents", -4) :] if "subagents" in parts[-4:] else parts[-1:]
        if not all(map(is_plain, below)) or not below[-1].endswith(".jsonl"):
            self._work.notices.append(
                Notice("restore", "A subagent's file was left out: its name is not a client's.")
            )
            return None
        # Release 2.0 keeps them beside the sessions.
        folder = session_file.with_suffix("") if len(below) > 1 else session_file.parent
        return folder.joinpath(*below)

    def _place(self, version: Version, target: Path, session_file: Path, is_needed: bool) -> None:
        outputs = session_file.with_suffix("") / "tool-results"
        if os.path.lexists(target):
            self._work.keep(version, target, is_needed)
        else:
            self._work.write(version, target, self._lines(version, target, outputs), is_needed)

    def _lines(self, version: Version, target: Path, outputs: Path) -> Iterator[bytes]:
        work, move = self._work, self._work.move(version)
        fixer = ClaudeRecordFixer(move, outputs, work.left_out)
        dropped = _OF_THE_OLD_PLACE if move.new != move.old else ()
        unwanted = (*dropped, *(_OF_THE_PERSON if work.strangers(version) else ()))
        meta: Json = {}
        for record, line in islice(work.lines(version), self._end(version)):
            kind = record.get("type")
            if kind == DAMAGED_RECORD:
                fixer.note_gap()
            elif kind == SIDE_RECORD:
                meta = mapping(record.get("meta")) or meta
            elif kind == SPILLED_RECORD:
                if is_plain(name := text(record.get("name"))):
                    work.write_beside(outputs / name, text(record.get("text")).encode())
            elif kind not in unwanted and not is_ours(record):
                yield spelled(fixer.fix(record, line), record, line)
        if meta and target.name.startswith("agent-"):
            work.write_beside(target.with_suffix(".meta.json"), msgspec.json.encode(meta))

    def _end(self, version: Version) -> int | None:
        """Return where this session's records end in a file that is named after another session."""
        if version.name == f"{self._id}.jsonl" or version.name.startswith("agent-"):
            return None
        return max(n for n, record in enumerate(version.records(), 1) if self._is_own(record))

    def _is_own(self, record: Json) -> bool:
        return _is_message(record) and record.get("sessionId") == self._id


def _is_message(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and {"uuid", "message"} <= record.keys()
