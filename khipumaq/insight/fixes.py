"""Finds the failures in a run of episodes, each with its fix or else with what followed it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import structs

from khipumaq.insight import commands
from khipumaq.insight.checkouts import Checkout
from khipumaq.insight.commands import Run
from khipumaq.insight.pasted import PASTED, confirmation, goes_on, is_refusal, pasted_failure
from khipumaq.insight.reruns import (
    Attempt,
    Evidence,
    only_builds,
    only_checks,
    only_reports,
    runs_of,
)
from khipumaq.insight.signature import Signature, error_lines, is_telling, shared, signature_of
from khipumaq.model import Episode, Record, Step
from khipumaq.text import CUT, ends, regex

EDIT = "Edit"
# What a rerun showed, or else the person's own word.
Proof = Evidence | Literal["person"]

# A success that comes more steps or episodes later than this says little about the failure.
REACH = 80
# A file that is there any later than this was not made because it was missed.
_MISSED_REACH = 6
_MAX_FIX_STEPS = 30
_MAX_FOLLOWED = 6
# Among more changes than this, the one that mattered cannot be told.
_MAX_CHANGES = 6
_FEW_CAUSES = 3
_ERROR_LENGTH = 800
_INPUT_LENGTH = 500
_OUTPUT_LENGTH = 200
_EXPLANATION_LENGTH = 700
# Without a fix to lead up to, later replies than these are about something else.
_NEAR_REPLIES = 4
_NEAR_STEPS = 6
_ENOUGH_CLUES = 3
_SENTENCE_END = regex(r"(?<=[.!?])\s+|\n+")
_GIVES_CAUSE = regex(
    r"\b(?:because|caused?|due to|comes from|found it"
    r"|the (?:\w+ )?(?:problem|issue|bug|reason|fix))\b",
    re.IGNORECASE,
)
_TELLS_OF_FAILURE = regex(r"\b(?:fail\w*|error\w*|crash\w*|broke\w*|blocked|bug|issues?)\b")
# Words are compared by their start, so that `resolve` is found in `resolution`.
_STEM = regex(r"([a-z]{4,5})[a-z]*")
_COMMON_STEMS = frozenset(
    {"does", "only", "that", "when", "which", "shoul", "must", "into", "inter", "user", "users"}
)
_DEFINES_TASKS = regex(r"(?i)(?:make|just|task)file|\bmise\b|package\.json$|\.mk$")
_ANNOUNCING = regex(r"(?::|(?:^|[.!] |\n)(?:Let me(?! know)|Now (?:let|I))(?:(?![.!?] ).)*)\Z")
# A part of a secret could not be masked by a pattern that is added later.
_CUT_WORDS = regex(rf"[!-~]{{0,200}}{re.escape(CUT)}[!-~]{{0,200}}")


def action_of(step: Step) -> str:
    if step.edit:
        return EDIT
    return commands.action(step.command) or step.tool if step.command else step.tool


class Failure(Record, frozen=True):
    key: str
    ts: str
    lines: tuple[str, ...]
    labels: tuple[str, ...]
    command: str
    error: str
    # The command as it then succeeded, or the person's word for it, and the key of that episode.
    success: str = ""
    success_key: str = ""
    fix: tuple[Step, ...] = ()
    # Of those steps, the ones that changed something before this error was gone.
    remedy: tuple[int, ...] = ()
    evidence: Proof | None = None
    # The fix is proven, all of it is in `remedy`, and it would be news to another session.
    is_worth_a_hint: bool = False
    is_pasted: bool = False
    # Where no fix is claimed, the first steps after it.
    followed: tuple[Step, ...] = ()
    # What the assistant said of it, and the key of that episode.
    explanation: str = ""
    explanation_key: str = ""

    @property
    def signature(self) -> Signature:
        return Signature(self.lines, self.labels)


class _Reply(NamedTuple):
    # How many steps lie between the failure and it.
    after: int
    episode: Episode
    # It comes right after the failure or leads to its cure, so "the problem" means this one.
    is_direct: bool


@dataclass
class _Open:
    attempt: Attempt
    episode: Episode
    # Which episode of the run it is in.
    number: int
    checkout: Checkout
    steps: list[Step] = field(default_factory=list)
    # Which of them changed something.
    changes: list[int] = field(default_factory=list)
    # The reruns that were started otherwise, which can be a cure in itself.
    restarts: list[int] = field(default_factory=list)
    has_other_errors: bool = False
    replies: list[_Reply] = field(default_factory=list)
    # After how many steps the command ran without this error, though not yet with success.
    gone_after: int | None = None
    # How many steps and replies there were when the talk first turned to something else.
    left_after: tuple[int, int] | None = None
    # The first step of the present turn, if that may be about something else.
    aside_from: int | None = None
    # An earlier such turn changed something.
    has_other_changes: bool = False

    @property
    def has_changes_aside(self) -> bool:
        return self.aside_from is not None and max(self.changes, default=-1) >= self.aside_from

    @property
    def is_pasted(self) -> bool:
        return self.attempt.step.tool == PASTED


def failures(episodes: Iterable[Episode], session_id: str) -> Iterator[Failure]:
    """Yield the failures in one agent's episodes, in order.

    An error that repeats counts from its last time. What a fork copied is not its own.
    """
    waiting: list[_Open] = []
    was_interrupted = False
    for number, episode in enumerate(episodes):
        pasted = pasted_failure(episode)
        confirmed = _hear(waiting, episode, pasted, was_interrupted)
        yield from [confirmed] if confirmed and episode.session_id == session_id else []
        was_interrupted = leaves_work_open(episode)
        for step in (pasted, *episode.steps) if pasted else episode.steps:
            if not step.failed and not waiting:
                continue
            runs = runs_of(step)
            has_error = step.failed and (runs or step is pasted) and not is_refusal(step)
            signature = signature_of(step.output) if has_error else Signature()
            before, waiting = waiting, []
            for each in before:
                reach = _MISSED_REACH if each.attempt.only_missed else REACH
                if len(each.steps) >= reach or number - each.number >= REACH:
                    yield from [_unfixed(each)] * (each.episode.session_id == session_id)
                elif signature.telling == each.attempt.signature.telling:
                    continue
                elif step is not pasted and (fixed := _follow(each, step, runs, episode)):
                    yield from [fixed] * (episode.session_id == session_id)
                else:
                    each.has_other_errors |= bool(signature.telling)
                    waiting.append(each)
            if signature.telling:
                waiting.append(_opened(step, episode, number))
        for each in waiting if episode.response else ():
            is_direct = episode.turn == each.episode.turn and not each.has_other_errors
            is_direct &= each.is_pasted or len(each.steps) <= _NEAR_STEPS
            each.replies.append(_Reply(len(each.steps), episode, is_direct))
    yield from (_unfixed(each) for each in waiting if each.episode.session_id == session_id)


def _opened(step: Step, episode: Episode, number: int) -> _Open:
    return _Open(Attempt(step, episode.origin.cwd), episode, number, Checkout(episode.branch))


def _hear(
    waiting: list[_Open], episode: Episode, pasted: Step | None, was_interrupted: bool
) -> Failure | None:
    """Note the person's prompt, if the episode has a new one. Returns a fix that it confirms."""
    if not waiting or not episode.opens_turn or episode.subagent:
        return None
    confirmed = _confirmed(waiting, episode, pasted)
    # What is typed into the middle of work steers that work.
    for each in () if was_interrupted else waiting:
        each.has_other_changes |= each.has_changes_aside
        each.aside_from = None if goes_on(episode.user_message) else len(each.steps)
        if each.aside_from is not None and not each.left_after:
            each.left_after = len(each.steps), len(each.replies)
    return confirmed


def _confirmed(waiting: list[_Open], episode: Episode, pasted: Step | None) -> Failure | None:
    """Take the last pasted error out of `waiting` if the prompt says that it works now.

    Returns it with its fix. Nothing may have been changed since for another purpose.
    """
    each = next((each for each in reversed(waiting) if each.is_pasted), None)
    if not (each and each.changes and (words := confirmation(episode.user_message))):
        return None
    is_back = pasted and shared(each.attempt.signature, signature_of(pasted.output))
    # After other talk, `that worked` is about that.
    is_of_other = each.left_after and "now" not in words.lower().split()
    if is_back or is_of_other or each.has_other_changes or each.has_changes_aside:
        return None
    waiting.remove(each)
    each.steps = each.steps[: each.aside_from]
    return _fixed(each, Step(PASTED, command=words), episode, "person")


def _follow(each: _Open, step: Step, runs: list[Run], episode: Episode) -> Failure | None:
    """Note a later step. Returns the failure with its fix if the step shows that it is fixed."""
    attempt, place = each.attempt, len(each.steps)
    each.steps.append(step)
    runs = _on_same_code(each, step, runs)
    if not (rerun := attempt.rerun(step, runs, place)) or _is_redefined(each, rerun[1]):
        is_change = not (step.failed or each.checkout.is_other) and _changes(step, runs)
        each.changes += [place] * is_change
        return None
    likeness, again = rerun
    prepared = runs[: runs.index(again[0])]
    tried = {run.words for run in attempt.runs}
    does_more = _changes(step, [run for run in prepared if run.words not in tried])
    is_restarted = likeness == "same" and _is_started_otherwise(each, step, again)
    each.restarts += [place] * is_restarted
    has_new_words = not _words_of(step.command) <= _words_of(attempt.step.command)
    is_altered = is_restarted or likeness == "corrected" or (likeness == "same" and has_new_words)
    reply = episode.response if step is episode.steps[-1] else ""
    evidence = attempt.evidence(step, likeness, again, reply)
    # With nothing changed, only the very command's own status can show that the error has gone.
    is_plain = likeness == "same" and evidence == "status" and not each.is_pasted
    is_plain &= not each.checkout.has_moved
    is_caused = each.changes or does_more or likeness == "corrected"
    if evidence and (is_plain or is_caused):
        if does_more or is_altered:
            each.changes.append(place)
        else:
            each.steps.pop()
        return _fixed(each, step, episode, evidence)
    printed = signature_of(step.output, step.failed)
    if shared(attempt.signature, printed):
        each.gone_after = None
        return None
    is_other_error = step.failed and bool(printed.telling) and all(r.is_checked for r in again)
    each.changes += [place] * (does_more or (is_altered and is_other_error))
    if is_other_error and each.gone_after is None:
        each.gone_after = place + 1
    return None


def _on_same_code(each: _Open, step: Step, runs: list[Run]) -> list[Run]:
    """Return the commands that ran on the code that had failed, and not under a stash, say."""
    # Where git itself had failed, a stash or another branch may be the cure.
    if all(run.words[0] in ("git", "gh") for run in each.attempt.suspects):
        return runs
    kept = []
    for run in runs:
        has_failed = step.failed and run is runs[-1]
        if (has_failed or not each.checkout.follow(run.words)) and not each.checkout.is_other:
            kept.append(run)
    return kept


def _is_redefined(each: _Open, again: list[Run]) -> bool:
    """Whether the work came back as a task that was edited since, and so may do anything."""
    programs = {run.words[0] for run in each.attempt.suspects}
    edited = (path for step in each.steps if step.edit for path in step.paths)
    is_task = any(run.words[0] not in programs for run in again)
    return is_task and any(map(_DEFINES_TASKS.search, edited))


def _is_started_otherwise(each: _Open, step: Step, again: list[Run]) -> bool:
    """Whether the same command came back with other variables, without a wrapper such as `sudo`,
    or after a `cd` that can have mattered.
    """
    attempt = each.attempt
    pairs = list(zip(attempt.suspects, again, strict=True))
    is_moved = any(now.folder and not then.folder for then, now in pairs)
    return (
        _variables(attempt.step.command) != _variables(step.command)
        or any(set(then.written[:1]) - {*now.written, *then.words} for then, now in pairs)
        or (is_moved and bool(attempt.refused or not each.changes))
    )


def _variables(line: str) -> set[str]:
    return set(re.findall(r"(?<!\S)(\w+)=", line))


def _words_of(line: str) -> set[str]:
    written = commands.as_written(line)
    return {word for words in written if not commands.is_looking(words) for word in words}


def _changes(step: Step, runs: list[Run]) -> bool:
    if step.edit:
        return not step.recalled
    idle = (only_reports(run.words) or only_checks(run.words) for run in runs)
    return bool(step.command) and not all(idle)


def _failure(each: _Open, reply: Episode | None) -> Failure:
    step, signature = each.attempt.step, each.attempt.signature
    error = step.output
    if len(error) > _ERROR_LENGTH:
        error = "\n".join(dict.fromkeys(error_lines(error)))
    return Failure(
        each.episode.key,
        each.episode.ts,
        signature.lines,
        signature.labels,
        _ends(step.command or ("" if each.is_pasted else step.tool), _INPUT_LENGTH),
        _ends(error, _ERROR_LENGTH),
        is_pasted=each.is_pasted,
        explanation=_start(reply.response) if reply else "",
        explanation_key=reply.key if reply else "",
    )


def _unfixed(each: _Open) -> Failure:
    if each.is_pasted:
        # It is what all that talk is about, and the last reply sums that up.
        steps, replies = each.left_after or (len(each.steps), len(each.replies))
        said = [reply.episode for reply in each.replies[:replies]][::-1]
    else:
        steps = min(len(each.steps), _MAX_FIX_STEPS)
        in_turn = [r for r in each.replies if r.episode.turn == each.episode.turn]
        said = _on_the_error(each, in_turn[:_NEAR_REPLIES])
    near = range(steps)
    kept = sorted(sorted(near, key=lambda n: n not in each.changes)[:_MAX_FOLLOWED])
    followed = tuple(_shortened(each.steps[n]) for n in kept)
    return structs.replace(_failure(each, _explaining(said)), followed=followed)


def _fixed(each: _Open, success: Step, episode: Episode, evidence: Proof) -> Failure:
    steps, changes = each.steps, _changes_that_count(each)
    likely = [n for n in changes if n in each.restarts or _is_named(steps[n], each.attempt)]
    remedy = likely if changes[_MAX_CHANGES:] else changes
    remedy = [] if remedy[_MAX_CHANGES:] else remedy
    is_proven = evidence == "status" and bool(remedy) and remedy == changes
    # A hint quotes what was run, which does not show what was left out.
    is_untold = each.attempt.only_missed or any(
        _variables(each.attempt.step.command) - _variables(steps[n].command)
        for n in remedy
        if n in each.restarts or steps[n] is success
    )
    # Where there are too many, what only looked goes first.
    by_worth = sorted(range(len(steps)), key=lambda n: (n not in remedy, n not in each.changes, -n))
    kept = sorted(by_worth[:_MAX_FIX_STEPS])
    # The cause is most often told just before the change, or else once it has worked.
    first = remedy[0] if remedy else len(steps)
    before = [reply for reply in each.replies if reply.after <= first]
    later = [reply for reply in each.replies if reply.after > first]
    if remedy:
        # The person may have been asked for a go-ahead in between.
        leading = before[-2:]
        before[-2:] = [
            r._replace(is_direct=r.is_direct or _gives_cause(r.episode)) for r in leading
        ]
    near = [*before[::-1][:_NEAR_REPLIES], *later[:1], *before[:1]]
    # A reply that ends in a colon announces the next piece of work.
    sums_up = evidence != "person" and episode.response.rstrip()[-1:] not in ("", ":")
    if sums_up and steps[-1:] != [success]:
        near.append(_Reply(len(steps) + 1, episode, is_direct=False))
    return structs.replace(
        _failure(each, _explaining(_on_the_error(each, near))),
        success=_ends(success.command or success.tool, _INPUT_LENGTH),
        success_key=episode.key,
        fix=tuple(_shortened(steps[n]) for n in kept),
        remedy=tuple(map(kept.index, remedy)),
        evidence=evidence,
        is_worth_a_hint=is_proven and not is_untold,
    )


def _changes_that_count(each: _Open) -> list[int]:
    """Return the changes made before the error was gone. A build after an edit only tries it."""
    changes = [n for n in each.changes if each.gone_after is None or n < each.gone_after]
    has_edit = any(each.steps[n].edit for n in changes)
    tries = {n for n in changes if has_edit and only_builds(each.steps[n])}
    return [n for n in changes if n in each.restarts or n not in tries]


def _is_named(change: Step, attempt: Attempt) -> bool:
    """Whether it changed the file of an error that has only a few causes."""
    names = (re.split(r"[/\\]", path)[-1] for path in change.paths)
    has_few = len(attempt.signature.lines) <= _FEW_CAUSES
    return has_few and any(name in attempt.step.output for name in names)


def leaves_work_open(episode: Episode) -> bool:
    """Whether it has no reply, or one that leads up to the next piece of work."""
    reply = episode.response.rstrip()
    return not reply or bool(_ANNOUNCING.search(reply[-_OUTPUT_LENGTH:]))


def _on_the_error(each: _Open, replies: list[_Reply]) -> list[Episode]:
    """Return the replies from before the error was gone that can be told to speak of it.

    A sentence's clues are the error's words, talk of a fault, and that it comes right after it.
    """
    attempt = each.attempt
    words = " ".join(attempt.signature.telling).split()
    stems = set(_STEM.findall(" ".join(filter(is_telling, words)))) - _COMMON_STEMS

    def is_on_it(reply: _Reply) -> bool:
        sentences = _SENTENCE_END.split(reply.episode.response[:_EXPLANATION_LENGTH].lower())
        # A slip in a line is put right without a word.
        is_next = reply.is_direct and (each.is_pasted or not attempt.refused)
        for number, sentence in enumerate(sentences):
            named = len(stems.intersection(_STEM.findall(sentence)))
            is_on_a_fault = _GIVES_CAUSE.search(sentence) or _TELLS_OF_FAILURE.search(sentence)
            clues = named + bool(is_on_a_fault) + (is_next and number < 2) * 2
            if clues >= _ENOUGH_CLUES:
                return True
        return False

    timely = (r for r in replies if each.gone_after is None or r.after < each.gone_after)
    return [reply.episode for reply in timely if is_on_it(reply)]


def _explaining(replies: list[Episode]) -> Episode | None:
    """Return the first reply that gives a cause, or else the first."""
    return next(filter(_gives_cause, replies), replies[0] if replies else None)


def _gives_cause(reply: Episode) -> bool:
    return bool(_GIVES_CAUSE.search(reply.response[:_EXPLANATION_LENGTH]))


def _ends(text: str, limit: int) -> str:
    return _CUT_WORDS.sub(CUT, ends(text, limit)) if text[limit:] else text


def _start(reply: str) -> str:
    if not reply[_EXPLANATION_LENGTH:]:
        return reply
    return _CUT_WORDS.sub("", reply[: _EXPLANATION_LENGTH - 1] + CUT) + "…"


def _shortened(step: Step) -> Step:
    return Step(
        step.tool,
        _ends(step.input, _INPUT_LENGTH),
        _ends(step.output, _OUTPUT_LENGTH),
        step.failed,
        _ends(step.command, _INPUT_LENGTH),
        step.paths[:10],
        _ends(_changed_lines(step.edit), _INPUT_LENGTH),
        unfinished=not step.has_ended,
    )


def _changed_lines(edit: str) -> str:
    """Return an edit's lines, without those that it only repeats to find its place."""
    lines = edit.splitlines()
    removed, added = ({line[1:] for line in lines if line[:1] == sign} for sign in "-+")
    changed = (line for line in lines if line[:1] in ("-", "+"))
    return "\n".join(line for line in changed if line[1:] not in removed & added) or edit
