"""Writing to other programs' files: backed up, in one step, and with mode, owner and links kept."""

import difflib
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from khipumaq import times
from khipumaq.clients.wiring.documents import FileError, decoded, read
from khipumaq.system.files import AtomicFile, replace_private

_LOCK_SECONDS = 3


class ChangedMeanwhileError(FileError):
    """A client wrote to its file after we had read it."""


@dataclass(frozen=True)
class Change:
    """A file's content before and after. None stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None

    @property
    def action(self) -> str:
        return "created" if self.old is None else "removed" if self.new is None else "updated"

    def diff(self) -> str:
        old, new = (decoded(data).replace("\r\n", "\n") for data in (self.old, self.new))
        lines = difflib.unified_diff(
            old.removesuffix("\n").split("\n") if old else [],
            new.removesuffix("\n").split("\n") if new else [],
            os.devnull if self.old is None else str(self.path),
            os.devnull if self.new is None else str(self.path),
            n=2,
            lineterm="",
        )
        return "\n".join(lines) or f"{self.path}: only its encoding changes."


def digest(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()


def missing_folders(path: Path) -> list[Path]:
    return [folder for folder in path.parents if not os.path.lexists(folder)]


def save(changes: Sequence[Change], backups: Path) -> dict[Path, Path]:
    """Make the changes, all or none as far as a file system allows. Returns each file's backup."""
    with ExitStack() as cleanup:
        staged = [_stage(change, cleanup) for change in changes]
        kept = {c.path: _back_up(c.path, c.old, backups) for c in changes if c.old is not None}
        # As late as can be: a running client rewrites its settings at any time.
        for change in changes:
            if change.path.name == ".claude.json":
                cleanup.enter_context(_claude_codes_lock(change.path))
            if read(change.path) != change.old:
                raise ChangedMeanwhileError(
                    f"{change.path} keeps changing, so it was left alone. Close the program that"
                    " writes it, then run the command again."
                )
        for change, draft in zip(changes, staged, strict=True):
            try:
                if draft:
                    draft.commit(sync=False)
                else:
                    change.path.resolve().unlink()
            except OSError as error:
                raise _unwritable(change.path, error) from None
    return kept


@contextmanager
def _claude_codes_lock(path: Path) -> Iterator[None]:
    """Yield the folder that Claude Code makes while it rewrites the file.

    One that stays is stale.
    """
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while lock.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    with ExitStack() as held:
        with suppress(OSError):
            lock.mkdir()
            held.callback(shutil.rmtree, lock, ignore_errors=True)
        yield


def _stage(change: Change, cleanup: ExitStack) -> AtomicFile | None:
    """Write the new content beside the file that it is to replace."""
    if change.new is None:
        return None
    target = change.path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = cleanup.enter_context(AtomicFile(target))
        new.file.write(change.new)
        # The file may be new, or on a Windows drive, which has no owners or modes.
        with suppress(OSError):
            was = target.stat()
            os.fchmod(new.file.fileno(), stat.S_IMODE(was.st_mode))
            os.fchown(new.file.fileno(), was.st_uid, was.st_gid)
        new.sync()
    except OSError as error:
        raise _unwritable(change.path, error) from None
    return new


def _back_up(path: Path, data: bytes, backups: Path) -> Path:
    # Not beside the file: settings hold keys, and their folder may be a repository of dotfiles.
    name = f"{times.now():%Y%m%d-%H%M%S}-{digest(os.fsencode(path) + data)[:8]}-{path.name}"
    replace_private(backups / name, data)
    return backups / name


def _unwritable(path: Path, error: OSError) -> FileError:
    return FileError(
        f"Cannot write {path}: {error.strerror}. Check free space and the permissions of"
        f" {path.resolve().parent}; if another tool manages the file, add to it there what"
        " `khipumaq install --dry-run` shows."
    )
