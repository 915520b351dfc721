"""Which folder is this store's backup, whether it is there, and where it was before.

The state folder remembers each place with the token last left in it. So a folder that has gone is
known to be out of reach, and a store that lacks the token is known to have been lost.
"""

import re
import shlex
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from khipumaq.backup.copy import Copy, name_of
from khipumaq.config import Settings
from khipumaq.errors import BackupError
from khipumaq.model import Record
from khipumaq.notices import Notice, distinct
from khipumaq.store.local import Token
from khipumaq.system import files
from khipumaq.system.files import looks_unmounted
from khipumaq.system.machine import lasting_identity
from khipumaq.system.paths import Dirs


class Known(Record, frozen=True):
    """A backup that this store has written to."""

    path: Path
    # What this store was called then, or "" in the data folder, which no other store shares.
    owner: str
    id: str
    # It has the one or the other, if nobody else has written to it.
    before: Token
    token: Token
    written: str = ""


@dataclass
class Location:
    """Where a store's backup is to be, and what else is known."""

    copy: Copy
    owner: str
    # What is remembered of it, unless it is new.
    known: Known | None
    is_away: bool
    # Where it was kept under other settings.
    former: list[Known]
    # Those that were written under another name of this machine, or that a clone has gone on with.
    others: list[Known]

    def away_notice(self) -> str:
        return (
            f"Could not reach the backup {self.copy.path}; the next sweep that does brings it up"
            " to date, and finishes any `forget` or `redact`. Connect its disk, or to begin a new"
            f" backup there run `{_mkdir(self.copy.path)}`."
        )

    def notices(self) -> list[Notice]:
        """Return notices about the copies that `forget` and `redact` do not reach."""
        away = (
            f"Could not reach the former backup {each.path}, which may hold what was forgotten or"
            " redacted since; the next sweep that does deletes it. If it is gone for good, run"
            f" `{_mkdir(each.path)}`."
            for each in self.former
            if not each.path.is_dir()
        )
        left = (
            f"This machine has been renamed, cloned or set back, so it no longer writes to"
            f" {each.path}, and `forget` and `redact` do not reach that. Unless another machine"
            f" uses it, run `khipumaq sweep --restore {shlex.quote(str(each.path))}` and then"
            " delete it."
            for each in self.others
        )
        return [Notice("backup", text) for text in (*away, *left)]


def lock_file(dirs: Dirs) -> Path:
    """Return the backup's lock file.

    Take it after a sweep's and a push's, and before the store's.
    """
    return dirs.store.with_name("backup.lock")


def known_copies(dirs: Dirs) -> list[Known]:
    """Return the backups that this store has written to, the one in use first."""
    return files.read_record(_memory(dirs), list[Known]) or []


def remember(dirs: Dirs, known: Sequence[Known]) -> None:
    files.write_record(_memory(dirs), known)


def tell_next_sweep(dirs: Dirs, notices: Sequence[Notice]) -> None:
    """Keep the notices of a repair for the next sweep, since a hook has nobody to give them to."""
    with suppress(OSError):
        kept = [each.text for each in distinct([*_read_news(dirs), *notices])]
        files.write_record(_news(dirs), kept)


def take_news(dirs: Dirs) -> list[Notice]:
    news = _read_news(dirs)
    with suppress(OSError):
        _news(dirs).unlink()
    return news


def _read_news(dirs: Dirs) -> list[Notice]:
    return [
        Notice("store-repaired", text) for text in files.read_record(_news(dirs), list[str]) or []
    ]


def in_data_folder(dirs: Dirs) -> list[Copy]:
    folder = _default_folder(dirs)
    paths = () if folder.is_symlink() else sorted(folder.glob(f"*-{'[0-9a-f]' * 12}/"))
    return list(map(Copy, paths))


def locate(settings: Settings, tokens: Sequence[Token]) -> Location:
    """Find the backup of the store that has these tokens. It changes nothing."""
    dirs, name = settings.dirs, _own_name(settings.dirs)
    folder = settings.backup_folder or _default_folder(dirs)
    is_shared = folder != _default_folder(dirs) or folder.is_symlink()
    known = [
        (each.owner == name and _as_taken(each, tokens)) or each for each in known_copies(dirs)
    ]
    others = [each for each in known if each.owner not in ("", name)]
    own = [each for each in known if each not in others]
    # Those in the data folder are this store's, even if the state folder has been lost.
    own += (
        Known(copy.path, "", "", Token(), Token())
        for copy in in_data_folder(dirs)
        if all(each.path != copy.path for each in known)
    )
    current = next((each for each in own if each.path.parent == folder), None)
    path = current.path if current else _unremembered(folder, name, tokens, others)
    is_missing = any(each.path.parent == folder and not each.path.is_dir() for each in known)
    return Location(
        Copy(path),
        name if is_shared else "",
        current,
        is_shared and not path.is_dir() and (is_missing or looks_unmounted(folder)),
        [each for each in own if each is not current and _may_remain(each, path)],
        # Once another machine has gone on with one, it is that machine's affair.
        [each for each in others if _has_token(each.path, _tokens(each))],
    )


def _default_folder(dirs: Dirs) -> Path:
    return dirs.store.with_name("backup")


def _memory(dirs: Dirs) -> Path:
    # One state folder may serve several data folders.
    return dirs.state / "stores" / f"{name_of(ascii(dirs.store))[:12]}.json"


def _news(dirs: Dirs) -> Path:
    return _memory(dirs).with_suffix(".news")


def _own_name(dirs: Dirs) -> str:
    """Return a name for this store on this machine, which needs nothing that a lost disk takes
    along.
    """
    label, machine = lasting_identity()
    label = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40]
    return f"{label}-{name_of(ascii((machine, str(dirs.store))))[:12]}"


def _unremembered(folder: Path, name: str, tokens: Sequence[Token], others: list[Known]) -> Path:
    """Return the subfolder of this name, or a new one if clones that share the name make that
    unsure.
    """
    namesakes = sorted(folder.glob(f"{name}*/"))
    free = [path for path in namesakes if all(each.path != path for each in others)]
    if followed := [path for path in free if _has_token(path, tokens)]:
        return followed[0]
    if free == namesakes and len(free) <= 1:
        return free[0] if free else folder / name
    return folder / f"{name}-{uuid.uuid4().hex[:6]}"


def _as_taken(known: Known, tokens: Sequence[Token]) -> Known | None:
    """Return the backup to remember instead, if a clone with this machine's name has taken
    it over.
    """
    with suppress(OSError, BackupError):
        header = Copy(known.path).header()
        if header and header.id == known.id and header.token not in (*_tokens(known), *tokens):
            is_later = header.token.generation >= known.token.generation
            return (
                Known(known.path, "a clone", known.id, header.token, header.token)
                if is_later
                else None
            )
    return None


def _tokens(known: Known) -> tuple[Token, Token]:
    return known.before, known.token


def _has_token(path: Path, tokens: Sequence[Token]) -> bool:
    with suppress(OSError, BackupError):
        return bool((header := Copy(path).header()) and header.token in tokens)
    return False


def _may_remain(former: Known, current: Path) -> bool:
    """Whether a former backup may still exist: not if it is the current one, or was moved there."""
    if former.path.is_dir():
        return not (current.is_dir() and former.path.samefile(current))
    return bool(former.owner) and not _has_token(current, _tokens(former))


def _mkdir(path: Path) -> str:
    return f"mkdir -p {shlex.quote(str(path))}"
