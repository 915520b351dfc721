"""Reads a shell line just far enough to tell what it does. A hook uses it, so it is light."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from khipumaq.text import regex

_MAX_LENGTH = 2000
# The end of a line decides its exit status, so for that more of it is read.
_MAX_RUN_LENGTH = 20_000
_MAX_PREPARED = 20
_TOKEN = regex(
    r"""(?:[^\s;&|()"'<>\\]++|"(?:[^"\\]++|\\.)*"|'[^']*'|[<>]&|&>|\\.|[^\s;&|()])+"""
    r"|\|\||&&|[;&|\n]",
    re.S,
)
_SEPARATORS = ("||", "&&", ";", "&", "|", "\n")
_STOPS_AT_ERRORS = regex(r"set(?<!\w...) -[a-z]*e")
_ASSIGNMENT = regex(r"\w+=")
_SILENCER = regex(r"[12&]?>(?:&[12]|/dev/null)")
_SENDS_AWAY = regex(r"[12&]?>(?!&)")
_REDIRECTION = regex(r"[\d&]?(>>|>&|>|<+&?)(.*)", re.S)
_INTERPRETER = regex(r"(?:python[\d.]*|node|bun|deno|ruby|perl|(?:ba|z)?sh)$")
_NAME = regex(r"[\w.+:@-]{1,40}")
_HERE_DOCUMENT = regex(r"""<<-?\s*(['"]?)(\w+)\1([^\n]*)\n.*?(?:\n\s*\2\b|\Z)""", re.S)

# These only start the command that follows them.
_WRAPPERS = frozenset(
    (
        *("env", "sudo", "time", "timeout", "nohup", "nice", "exec", "npx", "bunx", "uvx"),
        *("uv run", "poetry run", "pipenv run", "bundle exec", "mise exec", "pnpm exec"),
        *("python -m", "python3 -m", "rtk", "do", "then", "if", "!", "{"),
    )
)
_PREPARING = frozenset({"cd", "pushd", "source", ".", "export", "set", "unset", "sleep", "for"})
_LOOKING = """
    [ awk basename cat cmp command cut date diff dirname done du echo else false fd fi file find
    grep head jq less ls nl od printenv printf ps pwd readlink realpath rg sed sort stat tail test
    tr tree true type uname uniq wc which whoami }
"""
_LOOKERS = frozenset(_LOOKING.split())
_GIT_LOOKING = """
    blame cat-file count-objects diff diff-index diff-tree for-each-ref fsck grep log ls-files
    ls-remote ls-tree merge-base rev-list rev-parse show show-ref status
"""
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

# Filters that let an error through, or at least one end of it.
_PASSING_ON = regex(r"(?:cat|tee|head|tail|grep -\w*v\w*)(?: |$)")

Words = tuple[str, ...]

# Each open failure is compared with every later step, so the same words are asked about often.
remembered = lru_cache(maxsize=1024)


class Run(NamedTuple):
    """One command of a line, and what the line lets be known of how it went."""

    words: Words
    # The name of the folder that the line went to before it, if any.
    folder: str
    # The line succeeds only if this command does.
    is_checked: bool
    # What it prints is neither discarded nor picked from.
    is_shown: bool
    # The variables set before it that are no paths, such as one that turns some tests on.
    switches: frozenset[str] = frozenset()
    # With its variables, wrappers and redirections.
    written: Words = ()
    # The `cd` and `source` commands before it, and the commands that it is piped into.
    after: tuple[Words, ...] = ()
    filters: tuple[str, ...] = ()


@remembered
def runs(line: str) -> list[Run]:
    """Return the line's `parts`, each with what can be known of it."""
    pipelines = list(_pipelines(line[:_MAX_RUN_LENGTH]))
    joins = ("&&", ";", "\n") if _STOPS_AT_ERRORS.search(line) else ("&&",)
    last = len(pipelines) - 1
    breaks = [
        n for n, (_, end) in enumerate(pipelines) if end == "&" or (n < last and end not in joins)
    ]
    checked_from = len(pipelines) if line[_MAX_RUN_LENGTH:] else max(breaks, default=-1) + 1
    found, folder, has_pipefail = [], "", "pipefail" in line
    after: tuple[Words, ...] = ()
    for number, (pipeline, _) in enumerate(pipelines):
        may_be_skipped = number > 0 and pipelines[number - 1][1] == "||"
        for place, written in enumerate(pipeline):
            words = _unwrapped([word for word in written if not _SILENCER.fullmatch(word)])
            if words[:1] == ("cd",):
                folder = words[-1].strip("'\"").rstrip("/").rpartition("/")[2]
            if words and words[0] in ("cd", "pushd", "source", "."):
                after = (*after[-_MAX_PREPARED:], words)
            if not words or words[0] in _PREPARING or (place and is_looking(words)):
                continue
            filters = tuple(" ".join(each) for each in pipeline[place + 1 :])
            decides = number >= checked_from and (has_pipefail or not filters)
            is_checked = decides and not may_be_skipped and written[0] not in ("!", "if")
            is_sent_away = any(map(_SENDS_AWAY.match, written))
            is_shown = not (is_sent_away or may_be_skipped) and all(map(_PASSING_ON.match, filters))
            variables = filter(_ASSIGNMENT.match, written[: -len(words)])
            switches = frozenset(each for each in variables if "/" not in each)
            found.append(
                Run(words, folder, is_checked, is_shown, switches, (*written,), after, filters)
            )
    return found


@remembered
def redirected(words: Words) -> tuple[Words, Words]:
    """Return the command without its redirections, and the files that they write."""
    kept, targets, rest = [words[0]], [], iter(words[1:])
    for word in rest:
        if found := _REDIRECTION.fullmatch(word):
            target = found[2] or next(rest, "")
            targets += [target] * (found[1] in (">", ">>"))
        else:
            kept.append(word)
    return tuple(kept), tuple(targets)


@remembered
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
    return [words for words in every if not is_looking(words)] or every


def only_looks(line: str) -> bool:
    return all(map(is_looking, parts(line)))


@remembered
def action(line: str) -> str:
    """Name what the line does, such as `pytest` or `git commit`. Empty if it does nothing."""
    return name(next(iter(work(line)), ("",)))


@remembered
def name(words: Words) -> str:
    named = [words[0], *_subcommands(words)]
    return " ".join(word for word in named if _NAME.fullmatch(word))


def _commands(line: str) -> Iterator[Words]:
    """Yield the line's commands, without what only trims or silences their output."""
    for pipeline, _ in _pipelines(line[:_MAX_LENGTH]):
        for place, written in enumerate(pipeline):
            command = tuple(word for word in written if not _SILENCER.fullmatch(word))
            if command and not (place and is_looking(command)):
                yield command


def _pipelines(line: str) -> Iterator[tuple[list[list[str]], str]]:
    """Yield each pipeline's commands as they were written, and the separator that ends it."""
    pipeline: list[list[str]] = [[]]
    for token in _TOKEN.findall(_HERE_DOCUMENT.sub(r"\3", line)):
        if token not in _SEPARATORS:
            pipeline[-1] += [token] * (token != "\\\n")
        elif pipeline[-1] and token == "|":
            pipeline.append([])
        elif pipeline[-1]:
            yield pipeline, token
            pipeline = [[]]
    if pipeline[0]:
        yield list(filter(None, pipeline)), ";"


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


def is_interpreter(words: Words) -> bool:
    return bool(_INTERPRETER.match(words[0]))


@remembered
def is_looking(words: Words) -> bool:
    if any(word.startswith(">") or word in ("-delete", "-exec") for word in words):
        return False
    if words[0] == "sed":
        return not any(word.startswith(("-i", "--in-place")) for word in words)
    if words[:2] == ("go", "env"):
        return "-w" not in words
    if words[0] in _LOOKERS or words[-1] in ("--help", "--version"):
        return True
    return not _LOOKING_SUBCOMMANDS.isdisjoint(_subcommands(words))
