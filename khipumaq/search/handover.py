"""A session as a Markdown document, for a colleague who is to take the work over."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse, groupby
from typing import ClassVar

from khipumaq.clients.steps import USER_SHELL
from khipumaq.marks import RECORD_NOTE
from khipumaq.model import FILE_READERS, Episode, Step
from khipumaq.results import Quoting
from khipumaq.search import deeds
from khipumaq.search.markdown import code, diff_text, escaped, fenced, item, quoted
from khipumaq.search.markup import diff_lines
from khipumaq.search.outline import Outline, WholeTurn, whole_turns
from khipumaq.search.results import GIVEN_LENGTH, SessionView
from khipumaq.text import counted, ends, one_line, regex
from khipumaq.times import local_time

_LINE_LENGTH = 160
_OUTPUT_LENGTH = 800
_PATCHED_FILE = regex(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_PATCH_END = regex(r"^\*\*\* End Patch", re.MULTILINE)
_HUNK = regex(r"^@@$\n?", re.MULTILINE)
_VERBS = {"Add": "added", "Update": "changed", "Delete": "deleted"}
# What these tools return is what the person answered.
_ASKING = ("askuserquestion", "askuser", "question", "requestuserinput")


class Handover(Quoting):
    inline: ClassVar[str] = "session"

    session: SessionView
    markdown: str


def handover(outline: Outline, episodes: Sequence[Episode], with_steps: bool = True) -> Handover:
    """Write a session from its outline and its episodes.

    Without steps a turn has only its prompt and its last reply.
    """
    session, turns = outline.session, whole_turns(episodes)
    blocks = [*_head(session, episodes), *_summary(outline, turns)]
    for number, turn in enumerate(turns, 1):
        blocks.append(f"## Turn {number}, {local_time(turn.own[0].ts)}")
        blocks += _turn(turn, session, with_steps)
    return Handover(session, "\n\n".join(blocks) + "\n")


def _head(session: SessionView, episodes: Sequence[Episode]) -> Iterator[str]:
    yield f"# {escaped(one_line(session.title, _LINE_LENGTH)) or 'A session with no title'}"
    # Ingest looks for it near the start, so that an agent who reads the file does not index it.
    yield RECORD_NOTE
    models = dict.fromkeys(episode.model for episode in episodes if episode.model)
    facts = {
        "Project": escaped(session.project),
        "Branch": session.branch and code(session.branch),
        "Folder": session.cwd and code(session.cwd),
        "Who": escaped(f"{session.person} on {session.host}"),
        "With": escaped(", ".join([session.client, *models])),
        "When": f"{local_time(session.started)} to {local_time(session.ended, with_zone=True)}",
        "Session": code(session.session_id),
        "Forked from": session.forked_from and code(session.forked_from),
    }
    yield "\n".join(f"- {name}: {fact}" for name, fact in facts.items() if fact)


def _summary(outline: Outline, turns: Sequence[WholeTurn]) -> Iterator[str]:
    replies = [(number, turn.reply) for number, turn in enumerate(turns, 1) if turn.reply]
    if replies:
        number, last = replies[-1]
        yield f"## The last reply, in turn {number} of {len(turns)}"
        yield quoted(last.response)
    if turns and turns[-1].is_unfinished:
        yield "The session ends in the middle of work, with no reply to its last steps."
    lists = {
        "To-dos left open": [
            f"{escaped(todo.status.replace('_', ' '))}: {escaped(todo.text)}"
            for todo in outline.todos
        ],
        "Commits": [
            f"{code(each.hash) if each.hash else '(no hash)'} {escaped(each.subject)}"
            for each in outline.commits
        ],
        "Files changed": [f"{code(f.path)}, {counted(f.edits, 'edit')}" for f in outline.files],
    }
    for heading, rows in lists.items():
        if rows:
            yield f"## {heading}"
            yield "\n".join(map(item, rows))


def _turn(turn: WholeTurn, session: SessionView, with_steps: bool) -> Iterator[str]:
    first, folder = turn.own[0], session.cwd or ""
    if first.user_message:
        yield "The subagent's brief:" if first.subagent else "The prompt:"
        yield fenced(first.user_message)
    if not with_steps:
        yield from ["The last reply:", quoted(turn.reply.response)] if turn.reply else []
    for episode in turn.episodes if with_steps else ():
        if episode.subagent == first.subagent:
            yield from _steps(episode.steps, folder)
            yield from [quoted(episode.response)] if episode.response.strip() else []
        else:
            for step in filter(_is_change, episode.steps):
                yield from _changes("A subagent", step, folder)
    if turn.is_unfinished or not turn.reply:
        yield "No reply followed."


def _is_change(step: Step) -> bool:
    return bool(step.edit) and not step.failed


def _is_reading(step: Step) -> bool:
    return step.tool in FILE_READERS and not step.failed


def _steps(steps: Sequence[Step], folder: str) -> Iterator[str]:
    # The to-dos are told once, as they were left.
    for are_changes, group in groupby(filterfalse(deeds.writes_todos, steps), key=_is_change):
        if are_changes:
            for step in group:
                yield from _changes("The assistant", step, folder)
            continue
        rows = []
        for are_readings, run in groupby(group, key=_is_reading):
            if are_readings:
                rows.append(f"Read {_paths([path for s in run for path in s.paths], folder)}")
            else:
                rows += (_step(step, folder) for step in run)
        yield "\n".join(map(item, rows))


def _paths(paths: Sequence[str], folder: str) -> str:
    return ", ".join(code(deeds.within(path, folder)) for path in dict.fromkeys(paths)) or "a file"


def _step(step: Step, folder: str) -> str:
    """Say what a step that changed no file did.

    What it returned is told only if it failed, or is the person's answer.
    """
    blocks, command = [], step.command.strip()
    verb = "The person ran" if step.tool == USER_SHELL else "Ran"
    is_asking = deeds.plain_name(step) in _ASKING
    if step.edit or step.tool in FILE_READERS:
        said = f"Tried to {'change' if step.edit else 'read'} {_paths(step.paths, folder)}"
    elif "\n" in command or len(command) > _LINE_LENGTH:
        said, blocks = f"{verb} a command", [fenced(ends(command, GIVEN_LENGTH), "sh")]
    elif command:
        said = f"{verb} {code(command)}"
    elif is_asking:
        said = "Asked the person"
    elif deeds.plain_name(step) == "exitplanmode" and step.input.startswith("plan: "):
        said, blocks = "Proposed a plan", [quoted(step.input.removeprefix("plan: "))]
    else:
        given = one_line(step.input, _LINE_LENGTH)
        said = f"Used {code(step.tool)}" + (f" with {code(given)}" if given else "")
    # An answer of khipumaq's is of other sessions.
    if (step.failed or is_asking) and step.output.strip() and not step.recalled:
        length = GIVEN_LENGTH if is_asking else _OUTPUT_LENGTH
        blocks.append(fenced(ends(step.output.strip("\n"), length)))
    return "\n".join([said + ", which failed" * step.failed + ":" * bool(blocks), *blocks])


def _changes(who: str, step: Step, folder: str) -> Iterator[str]:
    """Yield each file of an edit with its diff."""
    _, *patched = _PATCHED_FILE.split(_PATCH_END.split(step.edit)[0])
    if not patched:
        yield f"{who} changed {_paths(step.paths, folder)}:"
        yield _diff(step.edit)
    for kind, path, patch in zip(patched[::3], patched[1::3], patched[2::3], strict=True):
        yield f"{who} {_VERBS[kind]} {_paths([path.strip()], folder)}{':' if patch else '.'}"
        yield from [_diff(patch)] if patch else []


def _diff(edit: str) -> str:
    hunks = (diff_text(diff_lines(hunk)) for hunk in _HUNK.split(edit) if hunk)
    return fenced("\n@@\n".join(hunks), "diff")
