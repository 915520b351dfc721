"""Puts a `khipumaq` command on the PATH, for the program that has a folder of its own.

uv, pipx and a developer's environment bring a command of their own, and get none from here.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khipumaq.clients.wiring.documents import FileError, read
from khipumaq.install import saving
from khipumaq.install.plan import ReportedChange, WiringReport, shown_diff
from khipumaq.install.saving import Change
from khipumaq.notices import Notice
from khipumaq.system import program
from khipumaq.system.files import AtomicFile
from khipumaq.system.paths import Dirs

_NAME = "command"
_MARK = b"# Added by `khipumaq install`."
_EXPORT = 'export PATH="$HOME/.local/bin:$PATH"'
_FISH_EXPORT = 'set -gx PATH "$HOME/.local/bin" $PATH'
_LINE = f'case ":$PATH:" in *":$HOME/.local/bin:"*) ;; *) {_EXPORT} ;; esac '.encode() + _MARK
_FISH_LINE = f'contains "$HOME/.local/bin" $PATH; or {_FISH_EXPORT} '.encode() + _MARK
# Bash reads only the first of these that exists.
_LOGIN_FILES = (".bash_profile", ".bash_login", ".profile")


def add(ours: program.Program, dirs: Dirs, report: WiringReport) -> None:
    """Write the command, and have the person's shell find it."""
    file = program.launcher(dirs)
    try:
        _write_command(ours, dirs, report)
    except OSError as error:
        report.failures.append(
            f"Cannot write {file}: {error.strerror}. Check free space and the permissions of"
            f" {file.parent}, then run the command again."
        )
        return
    path = dirs.environ.get("PATH", os.defpath)
    if file.parent.resolve() not in (Path(each).resolve() for each in path.split(os.pathsep)):
        _extend_path(dirs, report)
    elif (first := shutil.which("khipumaq", path=path)) and not _is_ours(Path(first)):
        report.notices.append(
            Notice(
                "install",
                f"Another `khipumaq` comes first on your PATH: {first}. Remove it, or leave its"
                f" environment, so that the name means {file}.",
            )
        )


def _write_command(ours: program.Program, dirs: Dirs, report: WiringReport) -> None:
    file = program.launcher(dirs)
    text = b"#!/bin/sh\n" + _MARK + f'\nexec {shlex.join(ours.words())} "$@"\n'.encode()
    is_ours = _is_ours(file)
    if not (is_ours and file.read_bytes() == text):
        is_taken = os.path.lexists(file)
        kept = _set_aside(dirs) if is_taken and not (is_ours or report.dry_run) else None
        if not report.dry_run:
            file.parent.mkdir(parents=True, exist_ok=True)
            if kept:
                kept.unlink(missing_ok=True)
                shutil.move(file, kept)
            with AtomicFile(file, 0o755) as new:
                new.file.write(text)
                new.commit()
        action = "updated" if is_taken else "created"
        report.add(ReportedChange(_NAME, action, str(file), str(kept) if kept else None))


def remove(dirs: Dirs, report: WiringReport) -> None:
    """Take out the command and the lines for the PATH, and put back what it had replaced."""
    if _is_ours(file := program.launcher(dirs)):
        report.add(ReportedChange(_NAME, "removed", str(file)))
        if not report.dry_run:
            file.unlink()
            if os.path.lexists(kept := _set_aside(dirs)):
                shutil.move(kept, file)


def remove_from_path(dirs: Dirs, report: WiringReport) -> None:
    """Take our line out of the start-up files of every shell."""
    for file in (*_shell_files(dirs).values(), *(dirs.home / name for name in _LOGIN_FILES)):
        old = None
        with suppress(FileError):
            old = read(file)
        line = _line_for(file) + b"\n"
        if old and line in old:
            # A file that holds only the line, without the break before it, was made for it.
            new = old.replace(b"\n" + line, b"") if old.endswith(line) else old.replace(line, b"")
            _save(Change(file, old, None if old == line else new), dirs, report)


def _is_ours(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return _MARK in opened.read(100)
    return False


def _set_aside(dirs: Dirs) -> Path:
    """Return where a command of another installation is kept while ours has its place."""
    return dirs.state / "replaced-command"


def _extend_path(dirs: Dirs, report: WiringReport) -> None:
    shell = os.path.basename(dirs.environ.get("SHELL", ""))
    if shell in ("csh", "tcsh", "nu"):
        advice = f"Add {program.launcher(dirs).parent} to your PATH, to run it as `khipumaq`."
        report.notices.append(Notice("install", advice))
        return
    for file in _start_up_files(shell, dirs):
        try:
            old, line = read(file), _line_for(file) + b"\n"
        except FileError as error:
            report.failures.append(str(error))
            continue
        if line not in (old or b""):
            _save(Change(file, old, line if old is None else old + b"\n" + line), dirs, report)
    now = _FISH_EXPORT if shell == "fish" else _EXPORT
    advice = f"New terminals have the `khipumaq` command. For this one, run: {now}"
    if not (report.dry_run or report.failures):
        report.notices.append(Notice("install", advice))


def _shell_files(dirs: Dirs) -> dict[str, Path]:
    return {
        "bash": dirs.home / ".bashrc",
        "zsh": (dirs.variable("ZDOTDIR") or dirs.home) / ".zshrc",
        "fish": dirs.config_home / "fish/conf.d/khipumaq.fish",
    }


def _start_up_files(shell: str, dirs: Dirs) -> Iterator[Path]:
    """Yield the files of which the shell reads at least one, however it is started."""
    if own := _shell_files(dirs).get(shell):
        yield own
    if shell == "bash" or not own:
        names = _LOGIN_FILES if shell in ("bash", "") else ()
        existing = (dirs.home / name for name in names if os.path.exists(dirs.home / name))
        yield next(existing, dirs.home / ".profile")


def _line_for(file: Path) -> bytes:
    return _FISH_LINE if file.suffix == ".fish" else _LINE


def _save(change: Change, dirs: Dirs, report: WiringReport) -> None:
    try:
        kept = {} if report.dry_run else saving.save([change], dirs.state / "backups")
    except FileError as error:
        report.failures.append(str(error))
        return
    backup = str(kept[change.path]) if kept else None
    diff = shown_diff(change, dirs) if report.dry_run else None
    report.add(ReportedChange(_NAME, change.action, str(change.path), backup, diff))
