"""The commands that worked in a project, and how its tests last went."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from datetime import date

from msgspec import structs

from khipumaq.insight import commands, reruns
from khipumaq.insight.commands import Run, Words
from khipumaq.insight.signature import error_lines, signature_of
from khipumaq.model import Episode, Origin, Record, Step
from khipumaq.text import ends, one_line, regex

PURPOSES = ("build", "test", "lint", "types")

_EACH_PURPOSE = 8
_MAX_COMMAND = 200
_READ_LENGTH = 16_384
_SUMMARY_LENGTH = 160
# A command counts half for each such span between its last success and the newest of any.
_HALF_LIFE_DAYS = 30

_REDIRECTION = regex(r"[\d&]?(?:>>?|<)&?(.*)")
_SCRATCH_VARIABLE = regex(r"\w*(?:CACHE|TMP|TEMP)\w*=['\"]?[/~$.]")
# What a later shell will not have: variables, scratch files, and what was masked.
_UNREPEATABLE = regex(r"[$`\n]|/tmp/|/var/folders/|REDACTED")
_EVERYDAY = """
    awk base64 break brew cat chmod chown claude codex continue cp curl echo elif exit find gh git
    gofmt goimports grep kill khipumaq ln lsof md5 mkdir mktemp mount mv open pgrep pkill printf
    read rm rmdir sed shasum tail tar tee touch trap until unzip wait wget while xargs xxd
"""
_EVERYDAY_PROGRAMS = frozenset(_EVERYDAY.split())
_INTERPRETER = regex(r"(?:python[\d.]*|node|bun|deno|ruby|perl|(?:ba|z)?sh)$")
_INLINE_CODE = frozenset({"-", "-c", "-lc", "-e", "-p", "-pi", "-0pi", "--eval"})
_RUNS_NOTHING = regex(r"--?(?:list|collect-only|co|dry-run|no-run|markers|fixtures|help|h)$")
_RAN_NOTHING = regex(r"\bno tests (?:found|ran|to run)\b", re.IGNORECASE)
_TESTS_PASSED = regex(r"(?m)^ok\s|^PASS\b|^OK\b|\b[1-9]\d* pass(?:ed|ing)?\b|\b0 fail")
_TESTS_FAILED = regex(r"(?m)\b[1-9]\d* (?:fail|errors? in \d)|^\s*(?:--- )?FAIL|\bFAILED\b")
_TOTALS = regex(r"\b\d+ (?:pass|fail)(?:ed|ing|ures?)?\b|^Ran \d+ tests?|^OK\b|^FAILED \(")
_VERDICT = regex(r"(?:--- )?FAIL\b.|FAILED ")
_WHOLE = frozenset({".", "...", "run", "check", "test", "tests", "spec", "src"})


class Recipe(Record, frozen=True):
    """A command that worked. `recall` reads its last success as `key#step`."""

    # One of `PURPOSES`, or empty for another command, such as a script.
    purpose: str
    command: str
    # From the session's folder.
    folder: str
    times: int
    ts: str
    key: str
    step: int


class CheckRun(Record, frozen=True):
    command: str
    # None where neither the exit status nor the output tells.
    passed: bool | None
    summary: str
    ts: str
    key: str
    step: int


def recipes_of(episodes: Iterable[Episode]) -> list[Recipe]:
    """Return the best few commands of each purpose that are known to have worked."""
    found = merged(
        Recipe(reruns.purpose_of(run.words), command, folder, 1, episode.ts, episode.key, number)
        for episode, number, step, run in _runs(episodes)
        if (folder := _folder(run, episode.origin)) is not None
        and _is_worth_repeating(run, command := _runnable(run, episode.origin, folder))
        and _has_passed(step, run)
    )
    kept = {
        recipe
        for purpose in (*PURPOSES, "")
        for recipe in _whole_first(found, purpose)[:_EACH_PURPOSE]
    }
    return [recipe for recipe in found if recipe in kept]


def merged(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Join the variants of each command, and sort by how often and how lately they worked."""
    joined: dict[tuple[str, Words], Recipe] = {}
    for recipe in sorted(recipes, key=lambda recipe: recipe.ts):
        same = recipe.folder, words_of(recipe)
        before = joined[same].times if same in joined else 0
        joined[same] = structs.replace(recipe, times=before + recipe.times)
    newest = max((_day(recipe) for recipe in joined.values()), default=0)

    def weight(recipe: Recipe) -> tuple[float, str]:
        return recipe.times * 0.5 ** ((newest - _day(recipe)) / _HALF_LIFE_DAYS), recipe.ts

    return sorted(joined.values(), key=weight, reverse=True)


def usual(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Return the best command for each of `PURPOSES` that has one."""
    every = merged(recipes)
    return [recipe for purpose in PURPOSES for recipe in _whole_first(every, purpose)[:1]]


def last_test(episodes: Iterable[Episode]) -> CheckRun | None:
    """Return the last run of any tests, however it went."""
    for episode, number, step, run in reversed(list(_runs(episodes))):
        if reruns.purpose_of(run.words) == "test" and not _was_refused(step):
            folder = _folder(run, episode.origin)
            command = _runnable(run, episode.origin, folder or "")
            return CheckRun(
                command=one_line(f"cd {folder} && {command}" if folder else command, _MAX_COMMAND),
                passed=_has_passed(step, run),
                summary=_summary(step),
                ts=episode.ts,
                key=episode.key,
                step=number,
            )
    return None


def words_of(recipe: Recipe) -> Words:
    """Return the command without its variables, wrappers and quotes, and with plain paths."""
    words = (commands.parts(recipe.command) or [(recipe.command,)])[-1]
    return tuple(word.strip("'\"").removeprefix("./").rstrip("/") or "." for word in words)


def _runs(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, int, Step, Run]]:
    for episode in episodes:
        for number, step in enumerate(episode.steps, 1):
            for run in reruns.runs_of(step) if step.command else ():
                only_compiles = run.words[:2] == ("go", "test") and "-c" in run.words
                is_idle = only_compiles or any(map(_RUNS_NOTHING.match, run.words))
                if not (is_idle or _is_everyday(run.words)):
                    yield episode, number, step, run


def _is_everyday(words: Words) -> bool:
    return words[0] in _EVERYDAY_PROGRAMS or commands.is_looking(_without_redirections(words))


def _has_passed(step: Step, run: Run) -> bool | None:
    """Tell from the exit status, or where the line hid that, from what the output says outright."""
    output, purpose = ends(step.output, _READ_LENGTH), reruns.purpose_of(run.words)
    if output.startswith(reruns.STILL_RUNNING):
        return None
    is_test = purpose == "test"
    says_failed = (_TESTS_FAILED if is_test else reruns.FAILED).search(output)
    says_passed = (_TESTS_PASSED if is_test else reruns.PASSED).search(output)
    if step.failed:
        is_alone = reruns.runs_of(step) == [run]
        return False if says_failed or is_alone else None
    if _RAN_NOTHING.search(output) and not says_passed:
        return None
    if run.is_checked:
        # Some clients' transcripts lack the status.
        return not (is_test and any(map(_TESTS_FAILED.search, _totals(step)[-1:])))
    if says_failed:
        return False
    if not (purpose and run.is_shown and says_passed) or says_passed[0] in step.command:
        return None
    if is_test and _totals(step):
        return True
    # With no totals, what `head` cut off may have been a failure.
    is_cut = is_test and any(each.startswith("head") for each in run.filters)
    return None if is_cut or signature_of(output, has_failed=False).telling else True


def _was_refused(step: Step) -> bool:
    return step.failed and bool(step.output) and not (error_lines(step.output) or _totals(step))


def _totals(step: Step) -> list[str]:
    return list(filter(_TOTALS.search, _lines(step)))


def _lines(step: Step) -> list[str]:
    lines = (line.strip("= \t") for line in ends(step.output, _READ_LENGTH).splitlines())
    return list(filter(None, lines))


def _summary(step: Step) -> str:
    lines = _lines(step)
    failures = list(filter(_VERDICT.match, lines))
    told = [*failures[:1], *_totals(step)[-2:]][-2:] or failures[:2]
    if not told and step.failed:
        told = list(error_lines(step.output)[:2])
    told = told or [line for line in lines if _TESTS_PASSED.match(line)][-1:] or lines[-1:]
    return "\n".join(one_line(line, _SUMMARY_LENGTH) for line in told)


def _folder(run: Run, origin: Origin) -> str | None:
    """Return where it ran, from the session's folder. None if that is unknown or outside."""
    top = origin.cwd.replace("\\", "/") or "/."
    folder = top
    for words in run.after:
        if words[0] in ("cd", "pushd"):
            target = words[-1].strip("'\"").replace("\\", "/")
            if len(words) == 1 or target.startswith(("~", "-")) or "$" in target:
                return None
            folder = target if target[1:2] == ":" else posixpath.join(folder, target)
    folder, top = posixpath.normpath(folder), posixpath.normpath(top)
    return (
        folder[len(top) :].lstrip("/") if f"{folder}/".startswith(f"{top.rstrip('/')}/") else None
    )


def _runnable(run: Run, origin: Origin, folder: str) -> str:
    words = [w for w in _without_redirections(run.written) if not _SCRATCH_VARIABLE.match(w)]
    while words[0] in ("do", "then", "if", "!", "{", "time") and words[1:]:
        words = words[1:]
    if words[0] == "env" and words[1:] and not words[1].startswith("-"):
        words = words[1:]
    sourced = [" ".join(each) for each in run.after if each[0] in ("source", ".")]
    line = " && ".join([*sourced[-1:], " ".join(words)])
    if not origin.cwd.strip("/"):
        return line
    here = re.escape(posixpath.join(origin.cwd, folder).rstrip("/"))
    line = re.sub(rf"(?<![^\s'\"=]){here}/?(?![^\s'\"])", ".", line)
    return re.sub(rf"(?<![^\s'\"=]){here}/", "./", line)


def _without_redirections(words: Words) -> Words:
    kept, is_target = [words[0]], False
    for word in words[1:]:
        found = _REDIRECTION.fullmatch(word)
        if not (found or is_target):
            kept.append(word)
        is_target = bool(found and not found[1])
    return tuple(kept)


def _is_worth_repeating(run: Run, command: str) -> bool:
    words = _without_redirections(run.words)
    is_inline = not (words[1:] and _INLINE_CODE.isdisjoint(words[1:3]))
    has_inline_code = is_inline and _INTERPRETER.match(words[0]) and not reruns.purpose_of(words)
    is_repeatable = len(command) <= _MAX_COMMAND and not _UNREPEATABLE.search(command)
    return bool(is_repeatable and commands.name(words) and not has_inline_code)


def _whole_first(recipes: list[Recipe], purpose: str) -> list[Recipe]:
    """Return those of one purpose, with the ones that check a part, or that rewrite, last."""

    def narrowness(recipe: Recipe) -> tuple[bool, ...]:
        words = words_of(recipe)
        is_picked = any(map(reruns.NARROWING.match, words))
        has_subject = not reruns.subjects(words) <= _WHOLE
        rewrites = bool(reruns.REWRITES.search(" ".join(words)))
        return is_picked or has_subject, rewrites, is_picked, bool(recipe.folder)

    found = [recipe for recipe in recipes if recipe.purpose == purpose]
    return sorted(found, key=narrowness) if purpose else found


def _day(recipe: Recipe) -> int:
    try:
        return date.fromisoformat(recipe.ts[:10]).toordinal()
    except ValueError:
        return 0
