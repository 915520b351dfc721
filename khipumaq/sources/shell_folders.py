"""Finds the folders that a shell command goes to, with `cd`, `pushd` or `git -C`."""

import posixpath
from collections.abc import Iterator
from itertools import dropwhile, islice, takewhile

from khipumaq.patterns import regex

_GOES = regex(r"cd\s|pushd\s|-C\s")
_HERE_DOCUMENT = regex(r"""(?s)(?<!<)<<-?\s*["']?(\w+)["']?([^\n]*)\n.*?(?:\n\s*\1(?=\n|$)|$)""")
_TOKEN = regex(r"""#[^\n]*|[;&|()\n`]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()`<>"'\\])+""")
_QUOTING = regex(r""""((?:\\.|[^"\\])*)"|'([^']*)'|\\([^\w.])""")
_HOME = regex(r"^\$(?:HOME\b|\{HOME\})")
_KEYWORDS = ("if", "then", "else", "do", "{", "!", "time", "builtin", "command")
_SHELLS = ("sh", "bash", "zsh")
_MAX_LENGTH = 2**16
_MAX_FOLDERS = 32


def folders_in(command: str, workdir: str = "") -> tuple[str, ...]:
    """List them as they are written, so some may be relative or start with `~`."""
    if not _GOES.search(command := command[:_MAX_LENGTH]):
        return ()
    return tuple(dict.fromkeys(islice(_folders(command, workdir), _MAX_FOLDERS)))


def _folders(command: str, last: str, is_nested: bool = False) -> Iterator[str]:
    for name, *arguments in _simple_commands(command):
        if name in _SHELLS and arguments[:1] in (["-c"], ["-lc"]) and not is_nested:
            yield from _folders(" ".join(arguments[1:2]), last, is_nested=True)
        elif folder := _known_part(_target(name, arguments)):
            # The last `cd` may have been in a subshell, so both readings count.
            yield folder
            if last and not folder.startswith("~"):
                yield (folder := posixpath.normpath(posixpath.join(last, folder)))
            last = last if name == "git" else folder


def _simple_commands(command: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in (*_TOKEN.findall(_HERE_DOCUMENT.sub(r"\2", command)), ";"):
        if token[0] not in "#;&|()\n`":
            words.append(_QUOTING.sub(lambda found: "".join(found.groups("")), token))
            continue
        if words := list(dropwhile(_KEYWORDS.__contains__, words)):
            yield words
        words = []


def _target(name: str, arguments: list[str]) -> str:
    options = list(takewhile(lambda word: word.startswith("-"), arguments))
    if name in ("cd", "pushd") or (name == "git" and options[-1:] == ["-C"]):
        return next(iter(arguments[len(options) :]), "")
    return ""


def _known_part(path: str) -> str:
    """Return the path up to the folder in which a variable stands."""
    known, variable, _ = _HOME.sub("~", path).partition("$")
    return known.rpartition("/")[0] if variable else known.rstrip("/") or known
