"""The commands that worked in a project, and how its tests last went."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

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

# Clients whose shell stays where a `cd` left it; whose transcripts have no results; and which go
# on while a command runs, so that a step that has not failed may only have no status yet.
_KEEP_THEIR_FOLDER = ("claude-code",)
_KEEP_NO_RESULTS = ("cursor",)
_LEAVE_RUNNING = ("codex",)

_SUBSHELL = regex(r"\(\s*cd [^()]*\)")
_STAYED = regex(r"(?i)\bcd:.*(?:no such file|permission denied)")
_SCRATCH_VARIABLE = regex(r"\w*(?:CACHE|TMP|TEMP)\w*=['\"]?[/~$.]")
# What a later shell will not have: variables, scratch files, and what was masked.
_UNREPEATABLE = regex(r"[$`\n]|/tmp/|/var/folders/|REDACTED")
_EVERYDAY = """
    awk base64 break brew cat chmod chown claude codex continue cp curl echo elif exit find gh git
    gofmt goimports grep kill khipumaq ln lsof md5 mkdir mktemp mount mv open pgrep pkill printf
    read rm rmdir sed shasum tail tar tee touch trap until unzip wait wget while xargs xxd
"""
_EVERYDAY_PROGRAMS = frozenset(_EVERYDAY.split())
_INLINE_CODE = frozenset({"-", "-c", "-lc", "-e", "-p", "-pi", "-0pi", "--eval"})
_RUNS_NOTHING = regex(
    r"--?(?:list|collect-only|co|dry-run|no-run|markers|fixtures|help|h)$|version$"
)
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


class _Ran(NamedTuple):
    episode: Episode
    number: int
    step: Step
    run: Run
    # From the session's folder. None if that is unknown, or outside it.
    folder: str | None


def recipes_of(episodes: Iterable[Episode]) -> list[Recipe]:
    """Return the best few commands of each purpose that are known to have worked."""
    found = merged(filter(None, map(_recipe, _runs(episodes))))
    kept = {
        recipe
        for purpose in (*PURPOSES, "")
        for recipe in whole_first(found, purpose)[:_EACH_PURPOSE]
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
    return [recipe for purpose in PURPOSES for recipe in whole_first(every, purpose)[:1]]


def last_test(episodes: Iterable[Episode]) -> CheckRun | None:
    """Return the last run of any tests, however it went."""
    for ran in reversed(list(_runs(episodes))):
        if reruns.purpose_of(ran.run.words) == "test" and not _was_refused(ran.step):
            command = f"cd {ran.folder} && " * bool(ran.folder) + _runnable(ran)
            return CheckRun(
                command=one_line(command, _MAX_COMMAND),
                passed=_has_passed(ran),
                summary=_summary(ran.step),
                ts=ran.episode.ts,
                key=ran.episode.key,
                step=ran.number,
            )
    return None


def words_of(recipe: Recipe) -> Words:
    """Return the command without its variables, wrappers and quotes, and with plain paths."""
    words = (commands.parts(recipe.command) or [(recipe.command,)])[-1]
    return tuple(word.strip("'\"").removeprefix("./").rstrip("/") or "." for word in words)


def _recipe(ran: _Ran) -> Recipe | None:
    command, episode = _runnable(ran), ran.episode
    if ran.folder is None or not (_is_worth_repeating(ran.run, command) and _has_passed(ran)):
        return None
    purpose = reruns.purpose_of(ran.run.words)
    return Recipe(purpose, command, ran.folder, 1, episode.ts, episode.key, ran.number)


def _runs(episodes: Iterable[Episode]) -> Iterator[_Ran]:
    # Where the shell stayed after the last step. It is put back if it leaves the project.
    left_in = ""
    for episode in episodes:
        origin = episode.origin
        stays = origin.client in _KEEP_THEIR_FOLDER and not episode.subagent
        for number, step in enumerate(episode.steps, 1):
            start = step.folder.replace("\\", "/") or left_in * stays
            for run in reruns.runs_of(step) if step.command else ():
                only_compiles = run.words[:2] == ("go", "test") and "-c" in run.words
                is_idle = only_compiles or any(map(_RUNS_NOTHING.match, run.words))
                if not (is_idle or _is_everyday(run.words)):
                    yield _Ran(episode, number, step, run, _folder(run.after, origin, start))
            # The shell keeps its new folder only if the whole line succeeds.
            may_move = stays and "cd " in step.command and not step.failed
            if may_move and not _STAYED.search(step.output[:500]):
                line = _SUBSHELL.sub("", step.command[:_READ_LENGTH])
                ended = commands.runs(f"{line}\npwd")
                left_in = (_folder(ended[-1].after, origin, start) or "") if ended else start


def _is_everyday(words: Words) -> bool:
    return words[0] in _EVERYDAY_PROGRAMS or commands.is_looking(commands.redirected(words)[0])


def _has_passed(ran: _Ran) -> bool | None:
    """Tell from the exit status, or where that is hidden or lacking, from what the output says."""
    step, run, episode = ran.step, ran.run, ran.episode
    output, purpose = ends(step.output, _READ_LENGTH), reruns.purpose_of(run.words)
    is_test = purpose == "test"
    failed, passed = (_TESTS_FAILED, _TESTS_PASSED) if is_test else (reruns.FAILED, reruns.PASSED)
    if step.failed:
        return False if reruns.runs_of(step) == [run] or failed.search(output) else None
    if reruns.has_not_ended(step) or episode.origin.client in _KEEP_NO_RESULTS:
        return None
    if "no tests" in output.lower() and _RAN_NOTHING.search(output) and not passed.search(output):
        return None
    if run.is_checked and episode.origin.client not in _LEAVE_RUNNING:
        # Some old transcripts lack the status.
        return not (is_test and any(map(_TESTS_FAILED.search, _totals(step)[-1:])))
    if failed.search(output):
        return False
    says_passed = passed.search(output)
    has_error = bool(signature_of(output, has_failed=False).telling)
    if run.is_checked:
        return True if (says_passed if is_test else not has_error) else None
    if not (purpose and run.is_shown and says_passed) or says_passed[0] in step.command:
        return None
    if is_test and _totals(step):
        return True
    # With no totals, what `head` cut off may have been a failure.
    is_cut = is_test and any(each.startswith("head") for each in run.filters)
    return None if is_cut or has_error else True


def _was_refused(step: Step) -> bool:
    """Whether the client or the person answered in the command's place."""
    # A command may fail without a word. Only after a refusal does not even an error count.
    return step.failed and not (_totals(step) or error_lines(f"{step.output[:2500]}\nerror: any"))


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


def _folder(after: Iterable[Words], origin: Origin, start: str) -> str | None:
    """Return where these commands lead from `start`. Both are from the session's folder."""
    top = origin.cwd.replace("\\", "/") or "/."
    folder = posixpath.join(top, start)
    for words in after:
        if words[0] in ("cd", "pushd"):
            target = words[-1].strip("'\"").replace("\\", "/")
            if len(words) == 1 or target.startswith(("~", "-")) or "$" in target:
                return None
            # To go where the shell was left shows that it was put back, as by a restart.
            if not f"/{start}".endswith(f"/{posixpath.normpath(target)}"):
                folder = target if target[1:2] == ":" else posixpath.join(folder, target)
            start = ""
    folder, top = posixpath.normpath(folder), posixpath.normpath(top)
    return (
        folder[len(top) :].lstrip("/") if f"{folder}/".startswith(f"{top.rstrip('/')}/") else None
    )


def _runnable(ran: _Ran) -> str:
    run, origin, folder = ran.run, ran.episode.origin, ran.folder or ""
    words = [w for w in commands.redirected(run.written)[0] if not _SCRATCH_VARIABLE.match(w)]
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


def _is_worth_repeating(run: Run, command: str) -> bool:
    words = commands.redirected(run.words)[0]
    is_inline = not (words[1:] and _INLINE_CODE.isdisjoint(words[1:3]))
    has_inline_code = is_inline and commands.is_interpreter(words) and not reruns.purpose_of(words)
    is_repeatable = len(command) <= _MAX_COMMAND and not _UNREPEATABLE.search(command)
    return bool(is_repeatable and commands.name(words) and not has_inline_code)


def whole_first(recipes: list[Recipe], purpose: str) -> list[Recipe]:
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
