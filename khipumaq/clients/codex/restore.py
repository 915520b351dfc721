"""Writes a session where Codex looks for it, with its subagents and the files it builds on.

A fork or a rewind copies no history: its header names another rollout and a place in that, as an
ordinal and in bytes. Codex goes by the bytes, which a move or a redaction shifts, and says nothing
if they cut the history short.
"""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.codex import restore_records
from khipumaq.clients.codex.prompts import UUID
from khipumaq.clients.codex.restore_records import CodexRecordFixer
from khipumaq.clients.fields import mapping, text
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.clients.restoring.versions import Version
from khipumaq.clients.restoring.work import CutError, RestoreJob, by_name, is_ours, spelled
from khipumaq.errors import NotFoundError
from khipumaq.marks import KEPT_KEYS_FIELD, MARK_START
from khipumaq.model import Json
from khipumaq.notices import Notice
from khipumaq.text import one_line, regex

# A rewind goes on in a file that has an id of its own after the thread's.
_NAME = regex(
    r"rollout-(?P<date>[0-9]{4}-[0-9]{2}-[0-9]{2})T[0-9-]{8}"
    rf"-(?P<thread>{UUID.pattern})(?:_{UUID.pattern})?\.jsonl"
)
_MAX_LINEAGE = 200
_SECRET = MARK_START.encode()
_KEPT_KEYS = KEPT_KEYS_FIELD.encode()


class CodexWriter:
    def __init__(self, work: RestoreJob) -> None:
        self._work, self._id = work, work.session.session_id
        self._here = restore_records.rollouts_in(work.root)
        self._settings = restore_records.settings_in(work.root)
        self._missing_providers: set[str] = set()
        # By name, where each rollout that has been dealt with can be read.
        self._placed: dict[str, Path] = {}
        self._targets: dict[str, Path] = {}
        self._changed: set[str] = set()
        self._lineage: list[str] = []

    def transcripts(self, versions: list[Version]) -> list[Version]:
        """Return the versions of the file that the conversation goes on in."""
        own = by_name(version for version in versions if _thread(version.name) == self._id)
        # Of a thread's files, a rewind's is the later, whatever the clock of its machine said.
        return own[max(own, key=lambda name: name.partition("_")[2])] if own else []

    def copies(self, main: Version) -> list[Path]:
        return [self._here[main.name]] if main.name in self._here else []

    def write(self, main: Version, versions: list[Version], is_moved: bool) -> Path:
        """Write the session's files, and return its main one.

        Codex keeps one for a thread, wherever it is resumed.
        """
        self._place(main, is_needed=True)
        self._place_others(versions)
        self._check_dependants()
        for provider in sorted(self._missing_providers):
            self._work.notices.append(
                Notice(
                    "restore",
                    f"The session used the model provider {one_line(provider, 80)!r}, which Codex"
                    " does not use here. It goes on with this machine's own.",
                )
            )
        file = self._targets.get(main.name) or self._here[main.name]
        if main.name in self._here:
            self._check_kept(file, is_moved)
        if main.name in self._changed and self._was_indexed_here(main):
            self._work.notices.append(
                Notice(
                    "restore",
                    "Codex may still have its index of the old file, whose bytes differ. Unless"
                    f" `codex delete` removed that, run `codex delete {self._id}` and restore"
                    " again; otherwise Codex may not show new turns, or fork the session.",
                )
            )
        return file

    def _check_kept(self, file: Path, is_moved: bool) -> None:
        meta = mapping(restore_records.header_of(file).get("payload"))
        if not meta:
            fault = "is in a format that Codex no longer reads"
        elif is_moved and meta.get("cwd") != self._work.folder:
            fault = "names another folder, so Codex may offer to go on there"
        else:
            return
        self._work.notices.append(
            Notice(
                "restore",
                f"The file that is here {fault}. To change that, run `khipumaq sweep`, move the"
                " file out of Codex's folder, and restore again.",
            )
        )

    def _was_indexed_here(self, version: Version) -> bool:
        root = self._work.root
        was_here = Path(version.chain.origin.source_file).is_relative_to(root)
        return was_here and any(root.glob("thread_history_*.sqlite"))

    def _place_others(self, versions: list[Version]) -> None:
        for name, group in by_name(v for v in versions if _thread(v.name)).items():
            if name not in self._placed and name not in self._lineage:
                try:
                    self._place(self._work.choose(group), is_needed=False)
                except (_NoHistoryError, CutError):
                    self._work.notices.append(
                        Notice("restore", f"{name} was left out: its earlier part is missing.")
                    )

    def _place(self, version: Version, is_needed: bool) -> None:
        name = version.name
        header = next((r for r in version.records() if not is_ours(r)), {})
        self._lineage.append(name)
        try:
            if name in self._here:
                self._work.keep(version, self._here[name], is_needed)
                self._offset_in_base(restore_records.header_of(self._here[name]))
                self._placed[name] = self._here[name]
            else:
                lines = self._lines(version, self._offset_in_base(header))
                target = self._target(version)
                if draft := self._work.write(version, target, lines, is_needed):
                    self._placed[name], self._targets[name] = draft, target
        finally:
            self._lineage.pop()

    def _target(self, version: Version) -> Path:
        archived = self._work.root / "archived_sessions" / version.name
        was_here = version.chain.origin.source_file.removesuffix(".zst") == str(archived)
        if was_here and any(self._work.root.glob("state_*.sqlite")):
            # Codex's database here knows it as archived, and looks for it nowhere else.
            return archived
        date = version.name.removeprefix("rollout-")[:10]
        return self._work.root.joinpath("sessions", *date.split("-"), version.name)

    def _offset_in_base(self, header: Json) -> int | None:
        """Bring back the rollout that this one builds on, if any, and find the place in it."""
        base, end = _base_of(header)
        if not base:
            return None
        name = next((n for n in (*self._placed, *self._here) if _is_rollout(n, base)), "")
        if name in self._here and name not in self._placed and name not in self._lineage:
            self._lineage.append(name)
            try:
                self._offset_in_base(restore_records.header_of(self._here[name]))
            finally:
                self._lineage.pop()
        name = name or self._restore_base(base, header)
        file = self._placed.get(name) or self._here.get(name)
        if (offset := restore_records.offset_of(file, end) if file else None) is None:
            state = f"{self._here[name]} ends" if name in self._here else "the archive's copy ends"
            raise _NoHistoryError(base, f"{state} too early" if file else "no archive here has it")
        return offset

    def _restore_base(self, base: str, header: Json) -> str:
        archives = self._work.archives
        forked_from = text(mapping(header.get("payload")).get("forked_from_id"))
        versions = [
            v
            for each in dict.fromkeys((self._id, base, forked_from))
            for v in archives.of_session(each)
        ]
        if not any(_is_rollout(version.name, base) for version in versions):
            # A subagent's file is archived under the session that it worked for.
            versions = archives.everything()
        found = [v for v in dict.fromkeys(versions) if _is_rollout(v.name, base)]
        # Only a migrated version has ordinals.
        found = [v for v in found if any("ordinal" in record for record in v.records())] or found
        if not found or found[0].name in self._lineage or len(self._lineage) > _MAX_LINEAGE:
            return ""
        version = self._work.choose(found)
        self._place(version, is_needed=True)
        if (thread := _thread(version.name)) != self._id:
            self._work.notices.append(
                Notice(
                    "restore",
                    f"Its earlier turns are in session {thread}, which is restored with it.",
                )
            )
            # Without its later files, that session would resume from before a rewind.
            self._place_others([v for v in dict.fromkeys(versions) if _thread(v.name) == thread])
        return version.name

    def _lines(self, version: Version, offset: int | None) -> Iterator[bytes]:
        work = self._work
        is_foreign = bool(work.strangers(version))
        fixer = CodexRecordFixer(work.move(version), self._settings, is_foreign, work.left_out)
        for record, line in work.lines(version):
            if record.get("type") == DAMAGED_RECORD:
                work.left_out.damaged_lines += 1
            elif not is_ours(record):
                for fixed in fixer.fix(record):
                    if offset is not None and _base_of(fixed)[0]:
                        fixed, offset = _with_offset(fixed, offset), None
                    fresh = spelled(fixed, record, line)
                    is_changed = fresh is not line or _SECRET in line or _KEPT_KEYS in line
                    if "ordinal" in record and is_changed:
                        self._changed.add(version.name)
                    yield fresh
        self._missing_providers |= fixer.missing_providers

    def _check_dependants(self) -> None:
        """Refuse to change the bytes of a rollout that another rollout here points into."""
        for file in self._here.values() if self._targets else ():
            header = restore_records.header_of(file)
            base, end = _base_of(header)
            for name in (name for name in self._targets if base and _is_rollout(name, base)):
                offset = restore_records.offset_of(self._placed[name], end)
                if offset is None or _with_offset(header, offset) != header:
                    self._work.notices.append(
                        Notice(
                            "restore",
                            f"{file} builds on the old bytes of {name}, so Codex would resume it"
                            " with the wrong history. Run `khipumaq sweep`, move it out of Codex's"
                            " folder, and restore its session too.",
                        )
                    )


class _NoHistoryError(NotFoundError):
    def __init__(self, base: str, reason: str) -> None:
        super().__init__(
            f"The session's earlier turns are in the rollout {one_line(base, 80)}, and {reason}."
            " Codex cannot resume without them, so nothing was written. Run `khipumaq sweep` on"
            " the machine that has that rollout, and restore again."
        )


def _thread(name: str) -> str:
    """Return the thread that a rollout is of, or "" for a name that Codex would not have given."""
    return found["thread"] if (found := _NAME.fullmatch(name)) else ""


def _is_rollout(name: str, rollout_id: str) -> bool:
    return bool(_thread(name)) and name.removesuffix(".jsonl")[-36:] == rollout_id


def _base_of(header: Json) -> tuple[str, int]:
    base = mapping(mapping(header.get("payload")).get("history_base"))
    end = base.get("end_ordinal_exclusive")
    return (text(base.get("thread_id")), end) if isinstance(end, int) else ("", 0)


def _with_offset(header: Json, offset: int) -> Json:
    base = header["payload"]["history_base"] | {"end_byte_offset": offset}
    return header | {"payload": header["payload"] | {"history_base": base}}
