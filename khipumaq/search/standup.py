"""A stand-up: what was done in a period, by local day and by project."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import ClassVar, NamedTuple

from msgspec import field

from khipumaq.model import Episode
from khipumaq.results import Quoting, Result
from khipumaq.search import deeds
from khipumaq.search.deeds import ChangedFile, Commit, Todo
from khipumaq.search.outline import Turn, WholeTurn, whole_turns
from khipumaq.search.results import Hides, Said, SessionView, said
from khipumaq.store.protocol import Filter
from khipumaq.times import local_day

_MAIN_TURNS = 4
_PROMPT_LENGTH, _REPLY_LENGTH, _OUTCOME_LENGTH = 130, 160, 300
# A commit says as much about a turn as so many edits.
_COMMIT_WEIGHT = 5


class Work(Result):
    """What one session did on one day, within the period."""

    session_id: str
    title: str
    branch: str | None
    client: str
    person: str
    host: str
    # The time of the day's first episode. `ended` is that of its last.
    started: str
    ended: str
    turns: int
    # Only subagents worked that day, so the prompts are their instructions.
    subagents_only: bool
    # Up to four: the first, the last with a reply, and those that changed most.
    main_turns: list[Turn]
    # The day's last reply.
    outcome: Said | None
    # Steps followed that reply.
    unfinished: bool
    commits: list[Commit]
    files: list[ChangedFile]
    # What was open at the day's end, if the day changed the list.
    todos: list[Todo]


class ProjectWork(Result):
    project: str
    sessions: list[Work]


class Day(Result):
    # A stand-up withholds as it is made.
    is_claimable: ClassVar[bool] = False

    day: str
    projects: list[ProjectWork]


class StandUp(Quoting):
    """The fields of a list of sessions, and the days of those sessions."""

    total: int = 0
    next_offset: int | None = None
    sessions: list[SessionView] = field(default_factory=list)
    days: list[Day] = field(default_factory=list)


class DaysWork(NamedTuple):
    day: str
    project: str
    work: Work


def work_of(
    session: SessionView, episodes: Sequence[Episode], period: Filter, hides: Hides
) -> Iterator[DaysWork]:
    """Yield a session's work on each day of the period, from all its episodes in their order."""
    by_day: dict[str, list[Episode]] = {}
    for episode in episodes:
        is_within = period.covers(episode.ts)
        # What a fork copied is told of the session that did it.
        if is_within and episode.session_id == session.session_id and not hides(episode, ""):
            by_day.setdefault(local_day(episode.ts), []).append(episode)
    by_key = {episode.key: episode for episode in episodes}
    for day, done in by_day.items():
        todos = [t for t in _todos(episodes, done) if not hides(by_key[t.key], t.text)]
        yield DaysWork(day, session.project, _work(session, done, todos))


def by_day(work: Iterable[DaysWork]) -> list[Day]:
    """Group the work: the latest day first, and within a day in the order in which it began."""
    ordered = sorted(work, key=lambda each: each.work.started)
    ordered.sort(key=lambda each: each.day, reverse=True)
    days = []
    for day, group in groupby(ordered, key=lambda each: each.day):
        projects: dict[str, list[Work]] = {}
        for each in group:
            projects.setdefault(each.project, []).append(each.work)
        days.append(Day(day, [ProjectWork(*each) for each in projects.items()]))
    return days


def _todos(episodes: Sequence[Episode], done: list[Episode]) -> list[Todo]:
    keys = [episode.key for episode in episodes]
    before = deeds.open_todos(episodes[: keys.index(done[0].key)])
    after = deeds.open_todos(episodes[: keys.index(done[-1].key) + 1])
    return after if after != before else []


def _work(session: SessionView, done: list[Episode], todos: list[Todo]) -> Work:
    turns = whole_turns(done)
    last = next((turn for turn in reversed(turns) if turn.reply), turns[-1])

    def told(turn: WholeTurn) -> Turn:
        length = _OUTCOME_LENGTH if turn is last else _REPLY_LENGTH
        reply = said(turn.reply, turn.reply.response, length) if turn.reply else None
        return Turn(said(turn.own[0], turn.own[0].user_message, _PROMPT_LENGTH), reply)

    def weight(number: int) -> tuple[bool, int, int]:
        turn = turns[number]
        steps = [step for episode in turn.episodes for step in episode.steps]
        edits = sum(bool(step.edit) and not step.failed for step in steps)
        changes = edits + _COMMIT_WEIGHT * len(deeds.commits(turn.episodes))
        return number == 0 or turn is last, changes, len(steps)

    main = sorted(sorted(range(len(turns)), key=weight, reverse=True)[:_MAIN_TURNS])
    return Work(
        session_id=session.session_id,
        title=session.title,
        branch=last.own[-1].branch or session.branch,
        client=session.client,
        person=session.person,
        host=session.host,
        started=min(episode.ts for episode in done),
        ended=max(episode.ts for episode in done),
        turns=len(turns),
        subagents_only=last.own[0].subagent,
        main_turns=[told(turns[number]) for number in main],
        outcome=told(last).reply,
        unfinished=any(turn.is_unfinished for turn in turns[turns.index(last) :]),
        commits=deeds.commits(done),
        files=deeds.changed_files(done, session.cwd or ""),
        todos=todos,
    )
