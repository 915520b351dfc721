"""A stand-up, as lines for a person."""

from collections.abc import Iterator
from datetime import date

from click import style

from khipumaq.cli.output import folded, label, notices, width
from khipumaq.search.gist import run_on
from khipumaq.search.lookup import short_session
from khipumaq.search.standup import StandUp, Work
from khipumaq.text import counted
from khipumaq.times import local_time

_MARGIN = " " * 6
_NAME_WIDTH = 9
_FILES = _TODOS = 5


def stand_up(answer: StandUp) -> Iterator[str]:
    yield from notices(answer.notices)
    done: list[Work] = []
    for day in answer.days:
        yield "\n" * bool(done) + style(f"{date.fromisoformat(day.day):%A} {day.day}", bold=True)
        for project in day.projects:
            yield f"  {label(project.project, fg='cyan', bold=True)}"
            for work in project.sessions:
                yield from _work(work)
            done += project.sessions
    if done:
        sessions = counted(len({work.session_id for work in done}), "session")
        commits = counted(sum(len(work.commits) for work in done), "commit")
        yield "\n" + style(
            f"{sessions} and {commits} on {counted(len(answer.days), 'day')}.", dim=True
        )
    elif not answer.notices and not answer.next_offset:
        yield "No work passes these filters."
    if answer.next_offset:
        more = counted(answer.total - answer.next_offset, "older session")
        yield style(f"Not told: {more}. Next: --offset {answer.next_offset}.", fg="yellow")


def _work(work: Work) -> Iterator[str]:
    session = label(short_session(work.session_id), fg="yellow")
    yield f"    {session}  {label(work.title or '(no title)', max(20, width() - 24), bold=True)}"
    hours = " to ".join(dict.fromkeys(local_time(ts)[11:] for ts in (work.started, work.ended)))
    turns = counted(work.turns, "subagent turn" if work.subagents_only else "turn")
    if len(work.main_turns) < work.turns:
        turns = f"{len(work.main_turns)} of {turns}"
    about = (hours, turns, work.branch, work.client, f"{work.person} on {work.host}")
    yield _MARGIN + label(" · ".join(filter(None, about)), dim=True)
    asked = "brief" if work.subagents_only else "asked"
    for turn in work.main_turns:
        if turn.prompt:
            yield from _row(asked, run_on(turn.prompt.text), "green")
        if turn.reply:
            name = "outcome" if turn.reply == work.outcome else "reply"
            yield from _row(name, run_on(turn.reply.text), "blue")
    if work.unfinished:
        yield from _row(
            "stopped", "In the middle of work: no reply followed the last steps.", "red"
        )
    for commit in work.commits:
        yield from _row("commit", f"{commit.hash or ''} {commit.subject}", "yellow")
    if work.files:
        yield from _row("changed", _some([file.path for file in work.files], _FILES, ", "))
    if work.todos:
        yield from _row("to do", _some([todo.text for todo in work.todos], _TODOS, "; "), "red")


def _some(texts: list[str], most: int, between: str) -> str:
    rest = len(texts[most:])
    return between.join(texts[:most]) + f" and {rest:,} more" * bool(rest)


def _row(name: str, text: str, colour: str | None = None) -> Iterator[str]:
    for line in folded(label(text, 2000), width() - len(_MARGIN) - _NAME_WIDTH):
        yield f"{_MARGIN}{style(name.ljust(_NAME_WIDTH), fg=colour)}{line}"
        name = ""
