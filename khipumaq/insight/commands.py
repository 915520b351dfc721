"""Reads a shell line just far enough to tell what it does. A hook uses it, so it is light."""

import re
from collections.abc import Iterator
from itertools import pairwise

from khipumaq.text import regex

_MAX_LENGTH = 2000
_TOKEN = regex(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[<>]&|&>|\\.|[^\s;&|()])+|\|\||&&|[;&|\n]""", re.S)
_SEPARATORS = ("||", "&&", ";", "&", "|", "\n")
_ASSIGNMENT = regex(r"\w+=")
_SILENCER = regex(r"[12&]?>(?:&[12]|/dev/null)")
_NAME = regex(r"[\w.+:@-]{1,40}")
_HERE_DOCUMENT = regex(r"""<<-?\s*(['"]?)(\w+)\1([^\n]*)\n.*?(?:\n\s*\2\b|\Z)""", re.S)

# These only start the command that follows them.
_WRAPPERS = frozenset(
    (
        *("env", "sudo", "time", "timeout", "nohup", "nice", "exec", "npx", "bunx", "uvx"),
        *("uv run", "poetry run", "pipenv run", "bundle exec", "mise exec", "pnpm exec"),
        *("python -m", "python3 -m", "do", "then", "if", "!", "{"),
    )
)
_PREPARING = frozenset({"cd", "pushd", "source", ".", "export", "set", "unset", "sleep", "for"})
_LOOKING = """
    [ awk basename cat cmp command cut date diff dirname done du echo else false fd fi file find
    grep head jq less ls nl od printenv printf ps pwd readlink realpath rg sed sort stat tail test
    tr tree true type uname uniq wc which whoami }
"""
_LOOKERS = frozenset(_LOOKING.split())
_GIT_LOOKING = "blame cat-file diff grep log ls-files ls-remote rev-list rev-parse show status"
_LOOKING_SUBCOMMANDS = frozenset([*_GIT_LOOKING.split(), "doc", "help", "list", "ps", "view"])
_WITH_SUBCOMMANDS = """
    apt apt-get brew bun cargo composer conda docker dotnet gh git go gradle helm just khipumaq
    kubectl make mise mix mvn npm pip pip3 pnpm poetry ruff systemctl terraform uv yarn
"""
_HAS_SUBCOMMANDS = frozenset(_WITH_SUBCOMMANDS.split())
_WITH_SECOND_SUBCOMMANDS = (
    *(f"{program} run" for program in ("npm", "pnpm", "yarn", "bun", "mise")),
    *("docker compose", "go mod", "uv pip", "uv tool"),
)
_OPTIONS_WITH_VALUES = ("-C", "-c", "--filter", "--prefix", "--with", "--project", "-u")

Words = tuple[str, ...]


def parts(line: str) -> list[Words]:
    """Return each command of the line, without what only prepares for it or starts it."""
    bare = (_unwrapped(list(words)) for words in _commands(line))
    return [words for words in bare if words and words[0] not in _PREPARING]


def as_written(line: str) -> list[Words]:
    """Return each command as it was written, but for the folder that it ran in."""
    return [each for each in _commands(line) if each[0] != "cd"]


def work(line: str) -> list[Words]:
    """Return the parts that do more than look, or all of them if none does."""
    every = parts(line)
    return [words for words in every if not _only_looks(words)] or every


def only_looks(line: str) -> bool:
    return all(map(_only_looks, parts(line)))


def action(line: str) -> str:
    """Name what the line does, such as `pytest` or `git commit`. Empty if it does nothing."""
    words = next(iter(work(line)), ("",))
    named = [words[0], *_subcommands(words)]
    return " ".join(word for word in named if _NAME.fullmatch(word))


def _commands(line: str) -> Iterator[Words]:
    """Yield the line's commands, without what only trims or silences their output."""
    command: list[str] = []
    is_fed = False
    for token in [*_TOKEN.findall(_HERE_DOCUMENT.sub(r"\3", line[:_MAX_LENGTH])), ";"]:
        if token in _SEPARATORS:
            if command and not (is_fed and _only_looks(tuple(command))):
                yield tuple(command)
            command, is_fed = [], token == "|"
        elif not _SILENCER.fullmatch(token) and token != "\\\n":
            command.append(token)


def _unwrapped(words: list[str]) -> Words:
    is_wrapped = False
    while words:
        program = words[0].rpartition("/")[2]
        if _ASSIGNMENT.match(words[0]):
            words = words[1:]
        elif is_wrapped and (words[0].startswith("-") or words[0][0].isdigit()):
            words = words[1 + (words[0] in _OPTIONS_WITH_VALUES) :]
        elif program in _WRAPPERS:
            words, is_wrapped = words[1:], True
        elif words[1:] and f"{program} {words[1]}" in _WRAPPERS:
            words, is_wrapped = words[2:], True
        else:
            return () if words[0].startswith("#") else (program, *words[1:])
    return ()


def _subcommands(words: Words) -> list[str]:
    if words[0] not in _HAS_SUBCOMMANDS:
        return []
    plain = [
        word
        for before, word in pairwise(words)
        if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES
    ]
    has_two = words[0] == "gh" or " ".join([words[0], *plain[:1]]) in _WITH_SECOND_SUBCOMMANDS
    return plain[: 1 + has_two]


def _only_looks(words: Words) -> bool:
    if any(word.startswith(">") or word in ("-delete", "-exec") for word in words):
        return False
    if words[0] == "sed":
        return not any(word.startswith(("-i", "--in-place")) for word in words)
    if words[0] in _LOOKERS or words[-1] in ("--help", "--version"):
        return True
    return not _LOOKING_SUBCOMMANDS.isdisjoint(_subcommands(words))
