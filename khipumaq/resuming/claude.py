"""Writes a session where Claude Code looks for it, with its subagents and saved outputs."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from khipumaq.notices import Notice
from khipumaq.resuming.archived import Version
from khipumaq.resuming.claude_records import ClaudeMender
from khipumaq.resuming.commands import is_plain
from khipumaq.resuming.work import Work, by_name, is_ours, spelled
from khipumaq.sources.fields import Json, mapping, text
from khipumaq.sources.parser import DAMAGED_RECORD, SIDE_RECORD, SPILLED_RECORD

_MAX_SLUG = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
# These send the client back to a folder of the machine that wrote them.
_OF_THE_OLD_PLACE = ("worktree-state", "relocated")
# What one person allowed, or connected the session to, is not another's choice.
_OF_THE_PERSON = ("permission-mode", "bridge-session")


def slug(folder: str) -> str:
    """Claude Code's name for a folder. It counts as JavaScript does, in UTF-16."""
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
    def __init__(self, work: Work) -> None:
        self._work, self._id = work, work.session.session_id
        self._projects = work.root / "projects"

    def transcripts(self, versions: list[Version]) -> list[Version]:
        """The versions of the conversation itself."""
        mains = [version for version in versions if not version.name.startswith("agent-")]
        named = [version for version in mains if version.name == f"{self._id}.jsonl"]
        if found := [v for v in named if any(map(_is_message, v.records())) or v.is_cut]:
            return found
        # An early release went on under a new id in the same file, and people rename files.
        return [version for version in mains if any(map(self._is_own, version.records()))]

    def copies(self, main: Version) -> list[Path]:
        """The session's files that are here already, the newest first."""
        files = filter(Path.is_file, self._projects.glob(f"*/{self._id}.jsonl"))
        return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)

    def write(self, main: Version, versions: list[Version], is_moved: bool) -> Path:
        """Returns the session's own file. With `is_moved`, a copy in another folder won't do."""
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
        mender = ClaudeMender(move, outputs, work.left_out)
        dropped = _OF_THE_OLD_PLACE if move.new != move.old else ()
        unwanted = (*dropped, *(_OF_THE_PERSON if work.strangers(version) else ()))
        meta: Json = {}
        for record, line in islice(work.lines(version), self._end(version)):
            kind = record.get("type")
            if kind == DAMAGED_RECORD:
                mender.note_gap()
            elif kind == SIDE_RECORD:
                meta = mapping(record.get("meta")) or meta
            elif kind == SPILLED_RECORD:
                if is_plain(name := text(record.get("name"))):
                    work.write_beside(outputs / name, text(record.get("text")).encode())
            elif kind not in unwanted and not is_ours(record):
                yield spelled(mender.mend(record, line), record, line)
        if meta and target.name.startswith("agent-"):
            work.write_beside(target.with_suffix(".meta.json"), msgspec.json.encode(meta))

    def _end(self, version: Version) -> int | None:
        """In a file that is named after another session, where this one's records end."""
        if version.name == f"{self._id}.jsonl" or version.name.startswith("agent-"):
            return None
        return max(n for n, record in enumerate(version.records(), 1) if self._is_own(record))

    def _is_own(self, record: Json) -> bool:
        return _is_message(record) and record.get("sessionId") == self._id


def _is_message(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and {"uuid", "message"} <= record.keys()
