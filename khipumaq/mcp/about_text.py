"""The text form of `about`."""

from collections.abc import Iterator, Sequence

from khipumaq.app.about import About
from khipumaq.app.about_histories import ChangingSession, FileHistory, Since, facts_of, words_of
from khipumaq.app.about_said import Remark
from khipumaq.mcp.answer_text import claim_line
from khipumaq.mcp.lines import BUDGET, facts, fitted, key, line, sentences, session, title, when
from khipumaq.search.hits import Excerpt
from khipumaq.search.results import machine_of
from khipumaq.text import counted

# In characters, for each quoted text.
_LENGTHS = (600, 400, 300, 200, 160, 140, 100, 80, 60, 40, 30)


def about(answer: About) -> str:
    latest = answer.latest
    groups: dict[str, Sequence[Excerpt]] = {
        "Rules": answer.rules,
        "Decisions": answer.decisions,
        "Notes": answer.notes,
        "Commits": answer.commits,
        "Latest word": [latest] if latest else [],
        "Sessions": [each for each in answer.episodes if not latest or each.key != latest.key],
    }

    def lines(length: int) -> Iterator[str]:
        yield f"About {title(answer.subject)} in {line(answer.project)}"
        if answer.claims:
            yield "Claimed now:"
        yield from (f"  {claim_line(claim)}" for claim in answer.claims)
        if answer.commands:
            yield "Commands that worked here:"
        for each in answer.commands:
            project = None if each.project == answer.project else each.project
            told = facts(
                project, each.purpose, counted(each.times, "time"), f"last {when(each.ts)}"
            )
            yield f"  {key(each.key, each.step)} · {told}: {line(each.typed, 500)}"
        for history in answer.histories:
            yield from _history(
                history, answer.project, length, length // 5 // len(answer.histories) or 1
            )
        for heading, excerpts in groups.items():
            if excerpts:
                yield f"{heading}:"
            for excerpt in excerpts:
                yield from _excerpt(excerpt, length)
        if any(groups.values()) or answer.histories or answer.commands:
            yield "recall(key) gives one in full."

    return fitted(answer, lines, _LENGTHS, BUDGET * (2 if answer.histories else 1))


def _excerpt(each: Excerpt, length: int) -> Iterator[str]:
    # The key of a passage names its file and line.
    source = None if each.key.startswith("file:") else each.source
    where = session(each.session_id) if each.session_id else source
    named = None if each.text.startswith(each.title or "") else title(each.title or "")
    speaker = each.said_by if isinstance(each, Remark) else None
    head = " · ".join(filter(None, [key(each.key), facts(named, when(each.ts), where, speaker)]))
    yield f"  {head}: {line(each.text, length)}"
    for later in each.then if isinstance(each, Remark) else ():
        yield f"  then {key(later.key)} {later.said_by}: {line(later.text, length)}"


def _history(history: FileHistory, project: str, length: int, count: int) -> Iterator[str]:
    path = line(history.path, 200)
    yield f"{counted(history.total, 'session')} changed {path}, the newest first:"
    if history.since:
        yield from _since(history.since, length)
    for each in history.sessions[:count]:
        yield from _session(each, history.path, project, length)
    if (rest := history.total - len(history.sessions[:count])) > 0:
        yield f"{rest:,} earlier; `khipumaq about` in a shell lists more."


def _since(since: Since, length: int) -> Iterator[str]:
    if since.is_missing:
        yield "It is not in this checkout now."
    if since.modified:
        yield f"It has changed since, on disk at {when(since.modified)}, and is not committed."
    if count := len(since.commits) + since.other_commits:
        yield f"It has changed since, in {counted(count, 'commit')}:"
    for commit in since.commits:
        yield f"  commit:{commit.hash} · {when(commit.ts)}: {line(commit.subject, length)}"


def _session(each: ChangingSession, path: str, project: str, length: int) -> Iterator[str]:
    files = None if each.files == [path] else ", ".join(each.files)
    other = None if each.project == project else each.project
    about = (
        other,
        title(each.title),
        each.branch,
        each.client,
        machine_of(each),
        str(each.size),
        files,
    )
    yield facts(session(each.session_id), *about)
    turns = each.turns[: max(1, length // 50)]
    for turn in turns:
        yield f"  {key(turn.key, turn.step)} · {facts(when(turn.ts), *facts_of(turn))}"
        for name, words in words_of(turn):
            yield f"  - {name}: {sentences(words, length)}"
    if others := each.other_turns + len(each.turns) - len(turns):
        yield f"  and {counted(others, 'more turn')}"
