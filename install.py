#!/usr/bin/env python3
"""Installs khipumaq from this folder for your account, and then runs `khipumaq install`.

    python3 install.py [--semantic] [options of `khipumaq install`]

The program gets an environment of its own in ~/.local/share, so this folder may then be deleted.
Run it again to upgrade. --semantic adds the libraries for semantic search, and is kept.
"""

# This file needs only the standard library, and must start under the Python 3.9 of macOS.
from __future__ import annotations

import fcntl
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
# In an environment that was built here, a copy of the file that holds khipumaq's version.
STAMP = "built-from"
_OLDEST = (3, 11)
# A desktop's programs do not have these on their PATH.
_USUAL_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "~/.local/bin")
_LOG_LINES = 12


class InstallError(Exception):
    """Its text says what went wrong, and what to do."""


def find_python() -> str:
    """Return this Python if it is new enough, or else the newest that is installed."""
    if sys.version_info >= _OLDEST:
        return sys.executable
    path = os.pathsep.join([*os.get_exec_path(), *map(os.path.expanduser, _USUAL_FOLDERS)])
    for minor in reversed(range(_OLDEST[1], 30)):
        found = shutil.which(f"python3.{minor}", path=path)
        # pyenv's stands for a version that may be switched off.
        if found and not subprocess.run([found, "-V"], capture_output=True).returncode:
            return found
    raise InstallError(
        f"khipumaq needs Python 3.11 or later, and this is {sys.version.split()[0]}. Install one,"
        " as with `brew install python` or your system's packages, and try again."
    )


def is_current(program: Path) -> bool:
    """Whether the environment holds the version of khipumaq that is in this folder."""
    try:
        is_same = (program / STAMP).read_bytes() == (SOURCE / "khipumaq/__init__.py").read_bytes()
    except OSError:
        return False
    return is_same and (program / "bin/python").exists()


@contextmanager
def built(program: Path, semantic: bool, show: Callable[[str], None]) -> Iterator[Path]:
    """Yield a new environment beside `program`. It is removed unless it is `put_in_place`."""
    python, draft = find_python(), program.with_name(f"{program.name}.new")
    semantic = semantic or any(program.glob("lib/*/site-packages/onnxruntime"))
    # Debian leaves out the pip that a new environment would bring, so this Python's is used.
    has_pip = python == sys.executable and _has_recent_pip()
    try:
        _run([python, "-m", "venv", "--clear", *["--without-pip"] * has_pip, str(draft)], show)
        inside = str(draft / "bin/python")
        pip = [python, "-m", "pip", "--python", inside] if has_pip else [inside, "-m", "pip"]
        wanted = f"khipumaq{'[semantic]' * semantic} @ {SOURCE.as_uri()}"
        # Without the first, whatever a PYTHONPATH offers would count as installed.
        _run([*pip, "install", "--ignore-installed", "--no-user", "--no-input", wanted], show)
        shutil.copyfile(SOURCE / "khipumaq/__init__.py", draft / STAMP)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _has_recent_pip() -> bool:
    """Whether this Python has a pip that can install into another environment."""
    if not importlib.util.find_spec("pip"):
        return False
    version = importlib.import_module("pip").__version__
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (22, 3)


def _run(command: list[str], show: Callable[[str], None]) -> None:
    lines = []
    with subprocess.Popen(
        command,
        # Not in a project, whose files could stand in for pip's.
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line.rstrip())
            if fetched := re.match(r"Collecting ([\w.-]+)", line):
                show(f"fetching {fetched[1]}")
            elif line.startswith("Installing collected"):
                show(f"unpacking {line.count(',') + 1} packages")
    if process.returncode:
        said = "\n".join(f"  {line}" for line in lines[-_LOG_LINES:] if line)
        raise InstallError(
            f"khipumaq was not installed, and nothing has changed. `{command[2]}` said:\n{said}\n"
            "It needs pip, and a way to reach pip's package index. Mend that, and try again."
        )


def put_in_place(draft: Path, program: Path) -> None:
    old = program.with_name(f"{program.name}.old")
    shutil.rmtree(old, ignore_errors=True)
    if program.exists():
        program.rename(old)
    draft.rename(program)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def alone_with(program: Path) -> Iterator[None]:
    """Wait until nobody else is building this environment."""
    program.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(program.parent, os.O_RDONLY)
    try:
        # A network's disk may not lock a folder.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def khipumaq(program: Path, *words: str) -> list[str]:
    return [str(program / "bin/python"), "-E", "-P", "-m", "khipumaq", *words]


def _show(step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{step and '  ' + step}", end="", file=sys.stderr, flush=True)


def main(words: list[str]) -> int:
    if {"-h", "--help"} & set(words):
        print(__doc__.strip())
        return 0
    options = [word for word in words if word != "--semantic"]
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    program = (data if data.is_absolute() else Path.home() / ".local/share") / "khipumaq-program"
    if "--dry-run" in words:
        print("Trying khipumaq in a temporary folder…", file=sys.stderr)
        with tempfile.TemporaryDirectory() as top, built(Path(top, "p"), False, _show) as draft:
            _show("")
            return subprocess.call(khipumaq(draft, "install", *options))
    print(f"Installing khipumaq and its libraries in {program}…", file=sys.stderr)
    with alone_with(program), built(program, "--semantic" in words, _show) as draft:
        put_in_place(draft, program)
    _show("")
    return subprocess.call(khipumaq(program, "install", *options))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except InstallError as error:
        _show("")
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check permissions and free space, and try again.")
    except KeyboardInterrupt:
        sys.exit(130)
