"""Finds the failures in a run of episodes, each with the steps up to its command's success."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import structs

from khipumaq.insight import commands
from khipumaq.insight.signature import Signature, error_lines, shared, signature_of
from khipumaq.model import Episode, Record, Step
from khipumaq.text import ends

EDIT = "Edit"

# A success that comes more steps or episodes later than this says little about the failure.
REACH = 80
_MAX_FIX_STEPS = 30
# Among more changes than this, the one that mattered cannot be told.
_MAX_CHANGES = 6
_NO_PROGRAM = "command not found"
_ERROR_LENGTH = 800
_INPUT_LENGTH = 500
_OUTPUT_LENGTH = 200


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
    # The command as it then succeeded, and the key of that episode.
    success: str = ""
    success_key: str = ""
    fix: tuple[Step, ...] = ()
    # Of those steps, the ones that changed something before this error was gone.
    remedy: tuple[int, ...] = ()

    @property
    def signature(self) -> Signature:
        return Signature(self.lines, self.labels)


@dataclass
class _Open:
    failure: Failure
    # Which episode of the run it is in.
    number: int
    work: list[commands.Words]
    # False for history that a fork copied.
    is_own: bool
    steps: list[Step] = field(default_factory=list)
    # After how many of them the command ran without this error, though not yet with success.
    gone_after: int | None = None


def failures(episodes: Iterable[Episode], session_id: str) -> Iterator[Failure]:
    """Yield the failures in one agent's episodes, in order.

    An error that repeats counts from its last time.
    """
    waiting: list[_Open] = []
    for number, episode in enumerate(episodes):
        is_own = episode.session_id == session_id
        for step in episode.steps:
            if not step.failed and not waiting:
                continue
            work = _work_of(step)
            signature = signature_of(step.output) if work and step.failed else Signature()
            before, waiting = waiting, []
            for each in before:
                if len(each.steps) >= REACH or number - each.number >= REACH:
                    yield from [each.failure] * each.is_own
                elif _succeeds(each, step, work):
                    yield from [_fixed(each, step, episode)] * is_own
                elif signature.telling != each.failure.signature.telling:
                    _note(each, step, work, signature)
                    waiting.append(each)
            if signature.telling:
                waiting.append(_Open(_failure(episode, step, signature), number, work, is_own))
    yield from (each.failure for each in waiting if each.is_own)


def _work_of(step: Step) -> list[commands.Words]:
    """Return the commands that the step ran.

    The client's own tools have none: they fail only when misused.
    """
    if step.recalled or step.edit:
        return []
    if step.command:
        return commands.work(step.command)
    return [(step.tool, step.input)] if step.tool.startswith("mcp__") else []


def _repeats(each: _Open, work: list[commands.Words]) -> bool:
    """Whether the command repeats the work. It may add options, but no argument."""

    def covers(now: commands.Words, then: commands.Words) -> bool:
        added = [word for word in now if word not in then]
        return now[0] == then[0] and set(then) <= set(now) and all(w[0] == "-" for w in added)

    return all(any(covers(now, then) for now in work) for then in each.work)


def _succeeds(each: _Open, step: Step, work: list[commands.Words]) -> bool:
    if step.failed or not _repeats(each, work):
        return False
    # A pipe into `tail` hides the exit code.
    return not shared(each.failure.signature, signature_of(step.output, has_failed=False))


def _note(each: _Open, step: Step, work: list[commands.Words], signature: Signature) -> None:
    if signature.telling and _repeats(each, work):
        if shared(each.failure.signature, signature):
            each.gone_after = None
        elif each.gone_after is None:
            each.gone_after = len(each.steps)
    each.steps.append(step)


def _failure(episode: Episode, step: Step, signature: Signature) -> Failure:
    error = step.output
    if len(error) > _ERROR_LENGTH:
        error = "\n".join(dict.fromkeys(error_lines(error)))
    return Failure(
        episode.key,
        episode.ts,
        signature.lines,
        signature.labels,
        ends(step.command or step.tool, _INPUT_LENGTH),
        ends(error, _ERROR_LENGTH),
    )


def _fixed(each: _Open, success: Step, episode: Episode) -> Failure:
    steps = each.steps
    if success.command and _is_reworded(each.failure.command, success.command):
        steps = [*steps, success]
    changes = [
        n for n, step in enumerate(steps[: each.gone_after]) if _changes(step, each, success)
    ]
    # Nobody needs telling how a file that was looked for came to be there.
    is_trivial = commands.only_looks(each.failure.command) and _NO_PROGRAM not in each.failure.error
    # Where there are too many, what only looked goes first.
    by_worth = sorted(range(len(steps)), key=lambda n: (n not in changes, not steps[n].edit, -n))
    kept = sorted(by_worth[:_MAX_FIX_STEPS])
    return structs.replace(
        each.failure,
        success=ends(success.command or success.tool, _INPUT_LENGTH),
        success_key=episode.key,
        fix=tuple(_shortened(steps[n]) for n in kept),
        remedy=tuple(map(kept.index, changes))
        if not (is_trivial or changes[_MAX_CHANGES:])
        else (),
    )


def _is_reworded(then: str, now: str) -> bool:
    """Whether the command came back with a variable, wrapper, option or command added, which is
    then the fix.
    """
    before, after = (commands.as_written(ends(line, _INPUT_LENGTH)) for line in (then, now))
    return not set().union(*after) <= set().union(*before)


def _changes(step: Step, each: _Open, success: Step) -> bool:
    if step.failed or step.recalled:
        return False
    if step.edit or step is success:
        return True
    if not step.command or commands.only_looks(step.command):
        return False
    # Running a part of the same tests again is a way of looking.
    return commands.action(step.command) != commands.action(each.failure.command)


def _shortened(step: Step) -> Step:
    return Step(
        step.tool,
        ends(step.input, _INPUT_LENGTH),
        ends(step.output, _OUTPUT_LENGTH),
        step.failed,
        ends(step.command, _INPUT_LENGTH),
        step.paths[:10],
        ends(_changed_lines(step.edit), _INPUT_LENGTH),
    )


def _changed_lines(edit: str) -> str:
    """Return an edit's lines, without those that it only repeats to find its place."""
    lines = edit.splitlines()
    removed, added = ({line[1:] for line in lines if line[:1] == sign} for sign in "-+")
    changed = (line for line in lines if line[:1] in ("-", "+"))
    return "\n".join(line for line in changed if line[1:] not in removed & added) or edit
