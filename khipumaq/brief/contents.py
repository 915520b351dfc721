"""All that a project's brief could say, and its wording. `layout.py` chooses what fits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, TypeVar

from msgspec import field

from khipumaq import times
from khipumaq.brief.layout import Item
from khipumaq.results import Quoting, Result
from khipumaq.search.gist import gist, run_on
from khipumaq.search.lookup import short_key, short_session
from khipumaq.text import one_line, readable

_NAME_LENGTH = 40
_QUOTE_LENGTH = 450
_NOTE_LENGTHS = (160, 400)
_SHORT_LENGTH, _SHORTEST_LENGTH = 110, 70


class Part(Result):
    # A brief withholds as it is made.
    is_claimable: ClassVar[bool] = False


_Part = TypeVar("_Part", bound=Part)


class PastSession(Part):
    session_id: str
    title: str
    # When it was last active.
    ts: str
    client: str
    # None if it ran on this machine.
    host: str | None
    cwd: str
    branch: str
    # Its last prompt that said something, unless that is the title. `then` is a later one.
    asked: str
    then: str
    answered: str
    # Whether `answered` came before the last prompt.
    answered_earlier: bool
    unfinished: bool
    # Open to-dos, or a closing question.
    open: list[str]
    commits: list[str]
    edited: list[str]
    # The command of its last test run, if that failed.
    failing: str | None


class Words(Part):
    key: str
    ts: str
    text: str


class Command(Part):
    key: str
    ts: str
    purpose: str
    command: str
    folder: str


class Worker(Part):
    """Another agent's claim, or another person's session."""

    key: str
    person: str
    client: str
    host: str
    branch: str
    until: str
    is_claim: bool
    # Given only for your own claims.
    subject: str | None = None


class Brief(Quoting):
    project: str
    # What an agent is given.
    text: str = ""
    at_work: list[Worker] = field(default_factory=list)
    sessions: list[PastSession] = field(default_factory=list)
    instructions: list[Words] = field(default_factory=list)
    notes: list[Words] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)


def items_of(brief: Brief) -> list[Item]:
    return [
        *(Item("work", each.key, [_at_work(each)], each.until) for each in brief.at_work),
        *map(_session, brief.sessions),
        *(Item("instruction", each.key, [_dated(each, each.text)]) for each in brief.instructions),
        *(
            Item("note", each.key, [_dated(each, _gist(each.text, n)) for n in _NOTE_LENGTHS])
            for each in brief.notes
        ),
        *(Item("command", each.purpose, [_command(each)]) for each in brief.commands),
    ]


def keep_only(brief: Brief, keys: Sequence[str]) -> None:
    """Leave in the brief what its text shows, in that order."""

    def kept(parts: Iterable[_Part], key: Callable[[_Part], str]) -> list[_Part]:
        return sorted((p for p in parts if key(p) in keys), key=lambda p: keys.index(key(p)))

    brief.at_work = kept(brief.at_work, lambda each: each.key)
    brief.sessions = kept(brief.sessions, lambda each: each.session_id)
    brief.instructions = kept(brief.instructions, lambda each: each.key)
    brief.notes = kept(brief.notes, lambda each: each.key)
    brief.commands = kept(brief.commands, lambda each: each.purpose)


def quote(text: str, length: int = _QUOTE_LENGTH) -> str:
    """Put stored text on one line, between marks that it cannot close."""
    return "“" + one_line(readable(text), length).replace("“", '"').replace("”", '"') + "”"


def name(text: str) -> str:
    return quote(text, _NAME_LENGTH)[1:-1]


def _gist(text: str, length: int) -> str:
    return run_on(gist(text, length))


def _session(past: PastSession) -> Item:
    client = name(past.client) + (f" on {name(past.host)}" if past.host else "")
    where = ", ".join(filter(None, [client, past.branch and f"branch {name(past.branch)}"]))
    title = f": {quote(past.title)}" if past.title else ""
    head = f"{where}, id {name(short_session(past.session_id))}{title}"
    forms = ["\n  ".join([head, *_ending(past, detail)]) for detail in range(3)]
    folder = "" if past.host else past.cwd
    return Item("session", past.session_id, forms, past.ts, past.branch, folder, past.unfinished)


def _ending(past: PastSession, detail: int) -> Iterator[str]:
    asked = past.asked if detail else _gist(past.asked, _SHORTEST_LENGTH)
    if prompts := list(filter(None, (asked, past.then))):
        yield f"{'last asked' if asked else 'then'}: {', then '.join(map(quote, prompts))}"
    answered = past.answered if detail > 1 else _gist(past.answered, _SHORT_LENGTH)
    if not past.unfinished:
        # Of some sessions only a subagent's work is on record.
        yield from [f"ended: {quote(answered)}"] if answered else []
    elif past.answered_earlier or not answered:
        before = f"; before that prompt: {quote(answered)}" if detail and answered else ""
        yield f"no reply is on record{before}"
    else:
        yield f"stopped in mid-turn, after: {quote(answered)}"
    if past.open:
        yield f"left open: {_some(past.open, detail + 1)}"
    if past.failing:
        yield f"its last tests failed: {quote(past.failing, _SHORT_LENGTH)}"
    if past.commits and detail:
        yield f"last commit: {quote(past.commits[0], _SHORT_LENGTH)}"
    if past.edited and detail > 1:
        yield f"edited{' after that' if past.commits else ''}: {_some(past.edited, 3)}"


def _some(texts: Sequence[str], number: int) -> str:
    return ", ".join(map(quote, texts[:number])) + (" and more" if texts[number:] else "")


def _dated(words: Words, text: str) -> str:
    return f"{times.local_day(words.ts)}, id {name(short_key(words.key))}: {quote(text, 900)}"


def _command(each: Command) -> str:
    return f"{each.purpose}: {quote(each.command)}" + f" in {quote(each.folder)}" * bool(
        each.folder
    )


def _at_work(each: Worker) -> str:
    who = f"{name(each.person)} ({name(each.client)} on {name(each.host)})"
    branch = f" on branch {name(each.branch)}" if each.branch else ""
    if not each.is_claim:
        return f"{who} has a session{branch}"
    what = quote(each.subject, _SHORT_LENGTH) if each.subject else f"work (id {name(each.key)})"
    return f"{who} has claimed {what}{branch}, so the record on it is withheld"
