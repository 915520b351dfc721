"""One restore under way: its folder, and what the writers of all clients share."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from khipumaq.clients.fields import mapping, text
from khipumaq.clients.images import reattach
from khipumaq.clients.parser import KEYS_RECORD
from khipumaq.clients.projects import identify
from khipumaq.clients.restoring.staging import Staging
from khipumaq.clients.restoring.versions import Archives, Version, best_of, lacks
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.source import Source
from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.marks import ATTACHMENT_START, IMAGE_MARK, KEPT_KEYS_FIELD, MARK_START
from khipumaq.model import Json, Origin, Session
from khipumaq.notices import Notice
from khipumaq.redaction import Redactor
from khipumaq.results import Result
from khipumaq.system.paths import Dirs, as_on_disk
from khipumaq.system.wsl import WindowsError, windows_side
from khipumaq.text import one_line, regex

_PLAIN_NAME = regex(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")

# Is shown the origin of a transcript that is someone else's, and raises to refuse it.
Consent = Callable[[Session, Origin], None]


class Move(NamedTuple):
    """Maps the folder that a transcript names to the one here. Without `new`, nothing moves."""

    old: str
    new: str

    def __call__(self, path: object) -> object:
        """Return the folder, or one below it, at its new place, and anything else as it is."""
        if not (self.new and self.old and isinstance(path, str)) or self.old == self.new:
            return path
        old, given = self.old.rstrip("/"), path
        if not self.old.startswith("/"):
            # Windows takes either slash, and clients differ on the case of a drive's letter.
            old, given = _from_windows(self.old).rstrip("/"), _from_windows(path)
        if given.rstrip("/") == old:
            return self.new
        is_below = old and given.startswith(f"{old}/")
        return self.new.rstrip("/") + given[len(old) :] if is_below else path


def _from_windows(path: str) -> str:
    path = path.removeprefix("\\\\?\\").replace("\\", "/")
    return path[:1].upper() + path[1:]


def given_folder(typed: str, dirs: Dirs) -> str:
    """Resolve a typed folder through its links, as a client that starts there records it."""
    is_path = typed and "\0" not in typed
    folder = os.path.realpath(as_on_disk(dirs.expand(typed).absolute())) if is_path else ""
    if not os.path.isdir(folder):
        raise UsageError(
            f"--cwd: {folder or typed!r} is not a folder on this machine. Clone or create it first."
        )
    if not is_safe_to_paste(folder):
        raise UsageError(
            f"--cwd: {folder!r} has a backslash or an invisible character in its name, and a"
            " command with it is not safe to paste. Rename it, or choose another."
        )
    return folder


def known_folder(named: Iterable[str], settings: Settings) -> str:
    """Return the first of these that is on this machine, or ""."""
    for folder in filter(None, named):
        if not folder.startswith("/"):
            with suppress(WindowsError):
                windows = windows_side(settings.dirs, settings.windows)
                folder = windows.reach(folder) if windows else ""
        is_here = is_safe_to_paste(folder) and os.path.isdir(folder)
        if is_here and is_safe_to_paste(real := os.path.realpath(folder)):
            return real
    return ""


def current_checkout(origin: Origin, dirs: Dirs) -> str:
    """Return the current folder if it is of the session's project, or ""."""
    try:
        folder = os.getcwd()
    except OSError:
        return ""
    project = identify(folder, "", dirs.home)
    # A transcript whose folder was gone when it was read names no repository.
    is_same = project.name == origin.project and origin.repository in ("", project.repository)
    return folder if is_same and is_safe_to_paste(folder) else ""


def is_plain(name: str) -> bool:
    """Whether it can be a file's name and a command's argument as it stands."""
    return _PLAIN_NAME.fullmatch(name) is not None


def is_safe_to_paste(folder: str) -> bool:
    # Quotes do not stop a terminal from acting on a control character, and fish reads a backslash
    # inside them as an escape.
    is_visible = all(c.isprintable() or c in "\xa0\u200c\u200d\u202f\u3000" for c in folder)
    return folder.startswith("/") and is_visible and "\\" not in folder


class LeftOut(Result):
    images: int = 0
    reasoning: int = 0
    damaged_lines: int = 0
    # How many of the images only another machine has.
    attachments: int = 0

    def note_for(self, data: object) -> str:
        """Count an image whose data is only a mark, and say why it is missing. Else return ""."""
        if IMAGE_MARK not in text(data) and ATTACHMENT_START not in text(data):
            return ""
        self.images += 1
        if IMAGE_MARK in text(data):
            return "image removed: this session was restored from an archive that did not keep it"
        self.attachments += 1
        return "image removed: this session was restored on a machine that does not have it"


@dataclass
class RestoreJob:
    session: Session
    settings: Settings
    archives: Archives
    source: Source
    # The client's own folder, and the one that the session goes on in, if there is one.
    root: Path
    staging: Staging
    consent: Consent
    allow_cut: bool
    folder: str = ""
    notices: list[Notice] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    kept: list[Path] = field(default_factory=list)

    def choose(self, versions: list[Version]) -> Version:
        best, others = best_of(versions, self.settings.person)
        for host, is_cut in dict.fromkeys((host_of(other), other.is_cut) for other in others):
            state = (
                "is incomplete in the archive, and may have more"
                if is_cut
                else "has turns that this one lacks; `khipumaq show` lists them all"
            )
            advice = "" if host == host_of(best) else " To restore that one, name it with --host."
            self.notices.append(
                Notice("restore", f"Another version of {best.name}, from {host}, {state}.{advice}")
            )
        return best

    def strangers(self, version: Version) -> list[Origin]:
        origins = (self.session.origin, version.chain.origin)
        return [origin for origin in origins if origin.person != self.settings.person]

    def move(self, version: Version) -> Move:
        chain = version.chain
        is_own = self.session.session_id in chain.session_ids
        return Move(chain.origin.cwd if is_own else self.session.origin.cwd, self.folder)

    def lines(self, version: Version) -> Iterator[tuple[Json, bytes]]:
        """Yield each record with its line, and with the attachments that this machine has put back.

        A rollout's first record gains the keys that the archive keeps, so that whichever machine
        sweeps the file doubles no episode. Codex passes over a field that it does not know.
        """
        keys = _kept_keys(version)
        for record, line in version.lines():
            changed = record
            if ATTACHMENT_START.encode() in line:
                changed = reattach(record, self.archives.attachment)
            if keys and not is_ours(record):
                earlier = mapping(record.get(KEPT_KEYS_FIELD))
                changed, keys = changed | {KEPT_KEYS_FIELD: earlier | keys}, {}
            yield changed, line if changed is record else spelled(changed, record, line)

    def write(
        self, version: Version, target: Path, lines: Iterable[bytes], is_needed: bool
    ) -> Path | None:
        """Stage a transcript. Returns the draft, or None if it is left out."""
        for origin in self.strangers(version):
            self.consent(self.session, origin)
        draft = self.staging.add(target, (line + b"\n" for line in lines))
        if not version.is_cut:
            return draft
        if self.allow_cut:
            self.notices.append(
                Notice("restore", f"Only the start of {version.name} is in the archive.")
            )
            return draft
        self.staging.withdraw(target)
        if is_needed:
            raise CutError(version)
        self.notices.append(
            Notice("restore", f"{version.name} is incomplete in the archive, and was left out.")
        )
        return None

    def write_beside(self, target: Path, content: bytes) -> None:
        if not os.path.lexists(target):
            self.staging.add(target, [content])

    def keep(self, version: Version, file: Path, is_needed: bool) -> None:
        """Leave a file that is there. One that is needed must have all that the version has."""
        if missing := lacks(file, version, self.source, self._scrubber):
            difference = (
                f"{file} is there already, and lacks {missing:,} of the prompts and replies that"
                f" the archive has from {host_of(version)}."
            )
            if is_needed:
                raise KhipumaqError(
                    f"{difference} Nothing was written. To have the archive's version, run"
                    " `khipumaq sweep`, move that file out of the client's folder, and restore"
                    " again."
                )
            self.notices.append(Notice("restore", f"{difference} It was left as it is."))
        self.kept.append(file)

    @cached_property
    def _scrubber(self) -> Scrubber:
        return Scrubber(Redactor(self.settings))


class ClientWriter(Protocol):
    def transcripts(self, versions: list[Version]) -> list[Version]: ...
    def copies(self, main: Version) -> list[Path]: ...
    def write(self, main: Version, versions: list[Version], is_moved: bool) -> Path: ...


def _kept_keys(version: Version) -> Json:
    # Claude Code's keys are the ids in its records.
    records = version.records() if version.chain.origin.client == "codex" else ()
    maps = (mapping(each.get("keys")) for each in records if each.get("type") == KEYS_RECORD)
    return {now: key for keys in maps for now, key in keys.items()}


def host_of(version: Version) -> str:
    return one_line(version.chain.origin.host, 80)


class CutError(KhipumaqError):
    def __init__(self, version: Version) -> None:
        super().__init__(
            f"The archive lacks a part of {version.name}, which has not arrived or is damaged."
            f" Nothing was written. Run `khipumaq sweep --all` on {host_of(version)}, or take what"
            " there is with --partial."
        )


def is_altered(*values: object) -> bool:
    """Whether ingest may have changed one of these, so that a signature over it fails."""
    marks = (MARK_START, IMAGE_MARK, "\ufffd")
    return any(mark in value for value in values if isinstance(value, str) for mark in marks)


def is_ours(record: Json) -> bool:
    """Whether khipumaq added this record to the archive, so that no client knows it."""
    return text(record.get("type")).startswith("khipumaq.")


def spelled(record: Json, was: Json, line: bytes) -> bytes:
    """Encode a record as a line. One that needed no change keeps its bytes."""
    return line if record == was else msgspec.json.encode(record)


def by_name(versions: Iterable[Version]) -> dict[str, list[Version]]:
    grouped: dict[str, list[Version]] = {}
    for version in versions:
        grouped.setdefault(version.name, []).append(version)
    return grouped
