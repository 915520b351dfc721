"""Tells whether a later step ran what had failed, and what shows that it then passed."""

import posixpath
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Literal

from khipumaq.insight import commands
from khipumaq.insight.commands import Run, Words, remembered
from khipumaq.insight.signature import error_lines, shared, signature_of
from khipumaq.model import Step
from khipumaq.text import ends, regex

# The exit status, or, where the shell hid that, what the output or the assistant said outright.
Evidence = Literal["status", "output", "reply"]
# The same command; the same work by another line; a line that was refused, put right.
Likeness = Literal["same", "equivalent", "corrected"]

_READ_LENGTH = 16_384
# A refused line is put right at once, if at all.
_CORRECTED_WITHIN = 6
_REFUSAL = regex(
    r"no such file|not found|no matches|cannot access|does(?: not|n't) exist|could not resolve"
    r"|(?:unknown|unrecogni[sz]ed|unexpected|invalid|illegal) (?:\w+ )?"
    r"(?:option|flag|argument|(?:sub)?command|field|choice)|missing script|not defined: -"
)
_FAILED_TEST = regex(r"^\s*(?:--- FAIL: |FAILED \S+::)(\w+)", re.MULTILINE)
PASSED = regex(
    r"^ok\s.*|^PASS\b.*|\b[1-9]\d* pass(?:ed|ing)?\b|\b(?:0|no) (?:issues|errors|problems)\b"
    r"|all checks passed|build succe\w+|compiled successfully",
    re.MULTILINE | re.IGNORECASE,
)
FAILED = regex(r"\b[1-9]\d* (?:fail|error|issue|problem)|^(?:--- )?FAIL|\bFAILED\b", re.MULTILINE)
_SAYS_PASSED = regex(r"\b(?:fixed|pass(?:es|ed|ing)?|works|succeed(?:s|ed)|clean|green)\b", re.I)
_HEDGE = regex(r"\b(?:not|still|but|if|should|let me|will|except|fail\w*)\b|n't|'ll|\?", re.I)
# With one of these added, a command does less than it did, so that it may pass by leaving out.
NARROWING = regex(
    r"-(?:k|t|run|skip|list)\b|--(?:deselect|ignore|exclude|skip|filter|grep|only|disable|list"
    r"|new-from|collect-only|co\b|dry-run|no-run|exit-zero|issues-exit-code|passWithNoTests|help"
    r"|version)"
)
_LEAVES_OUT = regex(r"--deselect|-skip|\bnot |-list|--co\b|--collect-only")
_PURPOSES = {
    "test": regex(r"\b(?:tests?|pytest|vitest|jest|rspec|unittest)\b"),
    "lint": regex(r"lint\b|\b(?:ruff(?! format)|clippy|flake8|go vet|shellcheck|rubocop)\b"),
    "types": regex(r"\b(?:type-?check|tsc|mypy|pyright|cargo check)\b|^ty$"),
    "build": regex(r"\bbuild\b"),
}
REWRITES = regex(r"fix\b|\b(?:go)?fmt\b|\bformat\b|--write\b")
_TASK_RUNNERS = frozenset({"make", "just", "mise", "task"})
_JAVASCRIPT = frozenset({"npm", "pnpm", "yarn", "bun", "vitest", "jest", "eslint", "tsc"})
# These stand before the command that matters, and seldom fail.
_CHORES = regex(r"(?:git add|gofmt|mkdir|rm|cp|mv|touch|chmod)$")
# What a program of any name is asked when it is only to report.
_REPORTS = regex(
    r"\S+ (?:[a-z]+ )?(?:status|list(?:-\w+)?|ls|show|info|logs?|ps|view|inspect|graph|version)"
    r"(?: |$)|git (?:branch|remote|tag)(?: (?:-[avrl]+|--show-current|--list))*$"
)
_CHOOSES_RULES = regex(r"--(?:no-)?config")
_PIECE = regex(r"[^\W_]+")


def runs_of(step: Step) -> list[Run]:
    """Return the commands that the step ran.

    The client's own tools have none: they fail only when misused.
    """
    if step.recalled or step.edit:
        return []
    if step.command:
        return commands.runs(step.command)
    is_server = step.tool.startswith("mcp__")
    return [Run((step.tool, *step.input[:_READ_LENGTH].split()), "", True, True)] * is_server


def has_not_ended(step: Step) -> bool:
    return not step.has_ended


@remembered
def only_checks(words: Words) -> bool:
    """Whether it tests or lints, and changes nothing."""
    is_check = purpose_of(words) in ("test", "lint", "types")
    return is_check and not REWRITES.search(" ".join(words))


@remembered
def only_reports(words: Words) -> bool:
    is_plain = not (commands.redirected(words)[1] or _CHORES.match(commands.name(words)))
    return commands.is_looking(words) or (is_plain and bool(_REPORTS.match(" ".join(words))))


def only_builds(step: Step) -> bool:
    work = [run.words for run in runs_of(step) if not commands.is_looking(run.words)]
    return bool(work) and all(only_checks(words) or purpose_of(words) == "build" for words in work)


class Attempt:
    """A step that failed, to compare later ones with."""

    def __init__(self, step: Step, session_folder: str) -> None:
        self.step, self.runs, self._session_folder = step, runs_of(step), session_folder
        self.signature = signature_of(step.output)
        self._refusals = [e for e in error_lines(step.output) if _REFUSAL.search(e.lower())]
        self._tests = set(_FAILED_TEST.findall(ends(step.output, _READ_LENGTH)))

    @cached_property
    def refused(self) -> list[Run]:
        """The commands that have a word which the error objects to."""
        return [run for run in self.runs if any(map(self._objects_to, run.words))]

    @cached_property
    def suspects(self) -> list[Run]:
        """The commands of the line that can have been the one to fail."""
        work = [run for run in self.runs if not commands.is_looking(run.words)]
        main = [run for run in work if not _CHORES.match(commands.name(run.words))]
        checked = [run for run in main if run.is_checked]
        return self.refused[:1] or checked or main or work or self.runs

    @cached_property
    def only_missed(self) -> bool:
        """Whether it only looked for something that was not there."""
        is_look = all(
            commands.is_looking(run.words) or run.words[0] == "rm" for run in self.suspects
        )
        return is_look and bool(self._refusals) and "command not found" not in self.step.output

    def rerun(
        self, step: Step, runs: list[Run], steps_since: int
    ) -> tuple[Likeness, list[Run]] | None:
        """Return how the step's commands repeat the failed ones, and which of them do."""
        if not runs:
            return None
        if self.step.folder or step.folder:
            runs = [now for now in runs if self._is_in_same_folder(step, now)]
        ways: list[tuple[Likeness, Callable[[Run, Run], bool]]] = [("same", _is_same)]
        if self.refused and steps_since < _CORRECTED_WITHIN:
            ways.append(("corrected", self._corrects))
        ways.append(("equivalent", self._is_equivalent))
        for likeness, is_like in ways:
            found = [[now for now in runs if is_like(then, now)] for then in self.suspects]
            if found and all(found):
                return likeness, [each[-1] for each in found]
        return None

    def evidence(
        self, step: Step, likeness: Likeness, runs: list[Run], reply: str
    ) -> Evidence | None:
        """Return what shows that the rerun passed. `reply` is what was said right after it."""
        if step.failed or has_not_ended(step):
            return None
        output = ends(step.output, _READ_LENGTH)
        printed = signature_of(output, has_failed=False)
        if shared(self.signature, printed):
            return None
        if all(run.is_checked for run in runs):
            return "status"
        if not all(run.is_checked or run.is_shown for run in runs) or FAILED.search(output):
            return None
        if likeness == "corrected":
            # A refusal comes first, and in the place of any other output.
            opening = output.strip().partition("\n")[0]
            return "output" if opening and not signature_of(opening, False).telling else None
        if printed.telling:
            return None
        if any(said not in step.command for said in PASSED.findall(output)):
            return "output"
        sentence = re.split(r"(?<=\.)\s|\n", reply[:300], maxsplit=1)[0]
        return "reply" if _SAYS_PASSED.search(sentence) and not _HEDGE.search(sentence) else None

    def _is_in_same_folder(self, step: Step, now: Run) -> bool:
        def folder(step: Step, run: Run) -> str:
            moves = (each[-1].strip("'\"") for each in run.after if each[0] == "cd")
            return posixpath.normpath(posixpath.join(self._session_folder, step.folder, *moves))

        return any(folder(self.step, then) == folder(step, now) for then in self.suspects)

    def _objects_to(self, word: str) -> bool:
        names = (name for name in re.split(r"[\s,=]+", word) if len(name) > 1)
        bare = {name.strip("'\"").removeprefix("~") for name in names}
        return not bare.isdisjoint(self._objected) or any(
            other.endswith(f"/{name.lstrip('/')}") for name in bare for other in self._objected
        )

    @cached_property
    def _objected(self) -> set[str]:
        """The words that the refusals quote or set apart, as opposed to their own wording."""
        text = re.sub(r"option -- '?(\w)", r"option -\1", "\n".join(self._refusals))
        quoted = re.findall(r"""['"`‘]([^\s'"`’]+)['"`’]""", text)
        apart = re.findall(r"(?m)(?:: |read )(\S+?)(?=: |$)|(?<!\S)(-{1,2}\w[\w-]*)", text)
        return {*quoted, *(one or other for one, other in apart)}

    def _corrects(self, then: Run, now: Run) -> bool:
        """Whether it is much the same line, for the same thing, without what was refused."""
        if then.words[1:] == now.words:
            return True
        refused = [word for word in then.words if self._objects_to(word)]
        if now.words[-1] in ("--help", "--version") or all(word in now.words for word in refused):
            return False
        named = zip_longest(*(commands.name(run.words).split() for run in (then, now)))
        if then.words[0] != now.words[0] or any(a != b and a not in refused for a, b in named):
            return False
        # The value of an option goes with it.
        values = {word for before, word in pairwise(then.words) if before in _options(refused)}
        before, after = (_file_names(subjects(run.words) - values) for run in (then, now))
        is_relocated = _file_names(refused) <= after
        if is_relocated or commands.is_looking(then.words):
            # Another file in the same folder is not the one that was wanted.
            return is_relocated or 2 * len(before & after) >= len(before | after)
        one, other = (set(_PIECE.findall(" ".join(run.words[1:]))) for run in (then, now))
        return 2 * len(one & other) >= len(one | other)

    def _is_equivalent(self, then: Run, now: Run) -> bool:
        """Whether it does at least the work that failed, though its line differs."""
        is_other_program = commands.name(then.words) != commands.name(now.words)
        if (is_other_program and not purpose_of(now.words)) or _is_set_otherwise(then, now):
            return False
        purpose, before, after = purpose_of(then.words), subjects(then.words), subjects(now.words)
        # A task such as `test:e2e` may be any part of the tests, with settings of its own.
        is_special = any(":" in commands.name(run.words) for run in (then, now))
        if self._names_failed_tests(now) and not is_special:
            return True
        if _narrows(then.words, now.words):
            return False
        if commands.name(then.words) == commands.name(now.words):
            return before == after or (bool(purpose) and _covers(after, before))
        programs = {then.words[0], now.words[0]}
        is_related = len(programs) == 2 and (programs & _TASK_RUNNERS or programs <= _JAVASCRIPT)
        is_whole = not is_special and _covers(after, frozenset())
        return bool(purpose and purpose == purpose_of(now.words) and is_related and is_whole)

    def _names_failed_tests(self, run: Run) -> bool:
        line = " ".join(run.words)
        is_named = bool(self._tests) and self._tests <= set(re.findall(r"\w+", line))
        return is_named and purpose_of(run.words) == "test" and not _LEAVES_OUT.search(line)


def _is_same(then: Run, now: Run) -> bool:
    """Whether it is the same command. It may have gained options, but no argument."""
    return (
        commands.name(then.words) == commands.name(now.words)
        and subjects(then.words) == subjects(now.words)
        and _options(then.words) <= _options(now.words)
        and not (_narrows(then.words, now.words) or _is_set_otherwise(then, now))
    )


def _is_set_otherwise(then: Run, now: Run) -> bool:
    """Whether it ran in another folder, or without what may have turned the failed test on."""
    is_switched_off = only_checks(then.words) and not then.switches <= now.switches
    return is_switched_off or (bool(then.folder and now.folder) and then.folder != now.folder)


def _file_names(words: Iterable[str]) -> set[str]:
    return {word.strip("'\"").rstrip("/").rpartition("/")[2] for word in words}


def _options(words: Iterable[str]) -> set[str]:
    return {word for word in words if word.startswith("-")}


def _narrows(then: Words, now: Words) -> bool:
    """Whether it leaves something out, or checks by other rules."""
    has_other_rules = only_checks(then) and any(
        map(_CHOOSES_RULES.match, _options(then) - _options(now))
    )
    return has_other_rules or any(map(NARROWING.match, _options(now) - _options(then)))


@remembered
def subjects(words: Words) -> frozenset[str]:
    """Return what the command works on: no options, amounts or message of a commit."""
    named = commands.name(words).split()
    if named == ["git", "commit"]:
        return frozenset()
    bare = pairwise(word.strip("'\"") for word in words)
    return frozenset(
        word
        for before, word in bare
        if not (word in named or word[:1] == "-" or (before[:1] == "-" and word[:1].isdigit()))
    )


def _covers(now: frozenset[str], then: frozenset[str]) -> bool:
    """Whether a test or build of these takes in all of those. One of none takes in everything."""

    def place(word: str) -> str:
        return word.removesuffix("...").removeprefix("./").rstrip("./")

    def holds(outer: str, inner: str) -> bool:
        return f"{place(inner)}/".startswith((f"{place(outer)}/", f"{place(outer)}::"))

    if not any(map(place, now)):
        return True
    paths = [word for word in then if "/" in word or "." in word]
    names = {word for word in now if "/" not in word and "." not in word}
    is_held = all(any(holds(outer, inner) for outer in now) for inner in paths)
    is_wider = all(name in then or any(holds(name, path) for path in paths) for name in names)
    return bool(paths) and is_held and is_wider


@remembered
def purpose_of(words: Words) -> str:
    """Return `test`, `lint`, `types` or `build`, or nothing for another command."""
    name = commands.name(words)
    return next((purpose for purpose, shape in _PURPOSES.items() if shape.search(name)), "")
