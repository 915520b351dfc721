"""The text form of every tool but `search`, `recall` and `about`."""

from collections.abc import Iterable, Iterator, Sequence

from khipumaq.claims.claims import Claimed, Released
from khipumaq.fleet.status import FleetState
from khipumaq.insight.results import (
    GOING_BY,
    FailureMatch,
    FailureMatches,
    Predictions,
    SimilarSession,
    SimilarSessions,
    Topology,
)
from khipumaq.mcp.lines import (
    BUDGET,
    facts,
    fitted,
    key,
    line,
    notices,
    quoted,
    record,
    session,
    title,
    when,
)
from khipumaq.mcp.recall_text import step_line
from khipumaq.notes.notes import Remembered
from khipumaq.notices import distinct
from khipumaq.results import Answer, ClaimView
from khipumaq.search.overview import Description
from khipumaq.search.results import SessionList, machine_of
from khipumaq.search.usage import TokenCounts
from khipumaq.text import counted, ends

# In characters, for each quoted text of a list.
_LENGTHS = (600, 400, 300, 200, 140, 100, 60, 30)
_LISTED = (20, 12, 8, 5, 3, 1)
_CLUSTER_WORDS = 6


def sessions(answer: SessionList | SimilarSessions) -> str:
    rows = []
    for each in answer.sessions:
        score = f"likeness {each.score:g}" if isinstance(each, SimilarSession) else None
        about = (each.project, title(each.title), when(each.ended), each.client, machine_of(each))
        rows.append(
            facts(session(each.session_id), *about, counted(each.episodes, "episode"), score)
        )
    more = f" offset={answer.next_offset} gives the next." if answer.next_offset else ""
    count = f"{len(rows)} of {counted(answer.total, 'session')}.{more}"
    return record(answer, [*rows, count + " recall(session) gives an outline." * bool(rows)])


def seen_error(answer: FailureMatches, budget: int) -> str:
    def lines(length: int) -> Iterator[str]:
        for match in answer.matches:
            yield from _match(match, length)
        if (rest := answer.total - len(answer.matches)) > 0:
            yield f"{rest:,} more; a higher limit gives them."
        if answer.matches:
            yield "recall(key) gives the steps and what the assistant said of them."
        elif not answer.notices:
            yield "No other session had this error."

    return fitted(answer, lines, _LENGTHS, budget)


def _match(match: FailureMatch, length: int) -> Iterator[str]:
    how = "matched by meaning, not by its words" if match.matched_by == "meaning" else None
    yield facts(match.project, when(match.ts), machine_of(match), session(match.session_id), how)
    met = "pasted by the person" if match.pasted else "failed"
    yield f"  {key(match.key)} {met}: {line(match.command, length)}".rstrip()
    yield from quoted(ends(match.error, length))
    if match.explanation and match.explanation_key:
        yield f"  {key(match.explanation_key)} the assistant said:"
        yield from quoted(ends(match.explanation, length))
    room = max(1, length // 30)
    # Where none is marked, the steps nearest to the success are the likeliest to have mattered.
    steps = ([step for step in match.fix if step.mattered] or match.fix)[-room:]
    for step in steps:
        yield f"  {'fix:' if step.mattered else 'then'} {step_line(step, min(length, 200))}"
        yield from quoted(ends(step.edit or "", length // 2))
    if (others := len(match.fix) - len(steps)) or match.shortened:
        yield f"  and {others or 'some'} more, which recall({key(match.key)}, context=3) leads to"
    if match.success and match.success_key:
        how = GOING_BY.get(match.evidence or "", "") if match.fix else ", with no change between"
        yield f"  {key(match.success_key)} passed{how}: {line(match.success, length)}"
    else:
        yield "  No fix is on record."
    for later in match.followed[:room]:
        yield f"  then {step_line(later, min(length, 200))}"


def predictions(answer: Predictions, budget: int) -> str:
    def lines(length: int) -> Iterator[str]:
        if answer.predictions and answer.after:
            yield f"What other sessions did next, at points like {key(answer.after)}:"
        for each in answer.predictions:
            yield f"{line(each.action)} · score {each.score:g} · {counted(each.count, 'time')}"
            yield f"  as in {key(each.key)}: {step_line(each.step, length)}"
        if not (answer.predictions or answer.notices):
            yield "Nothing to go by."

    return fitted(answer, lines, _LENGTHS[3:], budget)


def description(answer: Description, shape: Topology | None = None) -> str:
    def lines(count: int) -> Iterator[str]:
        held = f"{counted(answer.episodes, 'episode')} in {counted(answer.sessions, 'session')}"
        period = answer.oldest and f"{when(answer.oldest)} to {when(answer.newest)}"
        yield facts(held, period, answer.last_sweep and f"last sweep {when(answer.last_sweep)}")
        lists = {
            "Episodes by project": [f"{line(r.project)} {r.count:,}" for r in answer.projects],
            "By host": [f"{line(row.host)} {row.count:,}" for row in answer.hosts],
            "By client": [f"{line(row.client)} {row.count:,}" for row in answer.clients],
            "By person": [f"{line(row.person)} {row.count:,}" for row in answer.people],
        }
        if (usage := answer.usage) and usage.requests:
            lists |= {
                "Tokens": [_tokens(usage)],
                "By project": [f"{line(row.project)} {row.total:,}" for row in usage.projects],
                "By model": [f"{line(row.model)} {row.total:,}" for row in usage.models],
                "By day": [f"{row.day} {row.total:,}" for row in usage.days],
            }
        for name, items in lists.items():
            if items:
                yield f"{name}: {'; '.join(_first(items, count))}"
        groups = _fleet(answer.fleet) | _shapes(shape)
        for name, items in groups.items():
            if items:
                yield from (f"{name}:", *(f"  {item}" for item in _first(items, count)))
        if any(len(items) > count for items in (lists | groups).values()):
            commands = "`khipumaq describe`" + " and `khipumaq topology`" * bool(shape)
            yield f"scope, since and until narrow the lists. All is in a shell's {commands}."

    told = Answer(notices=distinct(answer.notices + (shape.notices if shape else [])))
    return fitted(told, lines, _LISTED, BUDGET * (2 if shape else 1))


def _first(items: Sequence[str], count: int) -> list[str]:
    return [*items[:count], *[f"and {len(items) - count:,} more"] * (len(items) > count)]


def _tokens(counts: TokenCounts) -> str:
    return (
        f"{counts.total:,} in {counted(counts.requests, 'request')} ({counts.input_tokens:,} input,"
        f" {counts.output_tokens:,} output, {counts.cache_read_tokens:,} cache read,"
        f" {counts.cache_write_tokens:,} cache write)"
    )


def _fleet(fleet: FleetState | None) -> dict[str, list[str]]:
    machines = sorted(
        fleet.machines if fleet else [], key=lambda each: each.state in ("active", "retired")
    )
    return {
        "Machines": [
            facts(m.name, m.person, m.state, f"seen {when(m.last_seen)}") for m in machines
        ]
    }


def _shapes(shape: Topology | None) -> dict[str, list[str]]:
    if shape is None:
        return {}

    def some(words: Iterable[str]) -> str:
        return ", ".join(list(words)[:_CLUSTER_WORDS])

    return {
        "Clusters of sessions": [
            facts(
                some(each.words) or each.label,
                f"{counted(each.size, 'session')} in {some(row.project for row in each.projects)}",
                f"around {session(each.centre)}",
            )
            for each in shape.clusters
        ],
        "Bridges between projects": [
            facts(some(each.projects), some(each.words), some(map(session, each.sessions)))
            for each in shape.bridges
        ],
        "Projects that are alike, with no bridge": [
            facts(some(each.projects), some(each.words)) for each in shape.gaps
        ],
    }


def remembered(answer: Remembered, is_forgotten: bool) -> str:
    note = answer.note
    if is_forgotten:
        return _done(answer, f"Forgot note:{line(note.id)}.")
    replaces = f", in place of note:{line(note.supersedes)}" if note.supersedes else ""
    shared = " The fleet store has it." if answer.shared else ""
    return _done(answer, f"Kept as note:{line(note.id)} in {line(note.project)}{replaces}.{shared}")


def claimed(answer: Claimed | Released) -> str:
    if isinstance(answer, Claimed):
        return _done(answer, f"Claimed: {claim_line(answer.claim)}")
    rows = [
        f"Released: {title(claim.subject)} in {line(claim.project)}" for claim in answer.released
    ]
    return _done(answer, *rows or ["Nothing was released."])


def claim_line(claim: ClaimView) -> str:
    holder = f"by {claim.holder} on {claim.host}"
    about = facts(claim.project, holder, claim.branch, f"until {when(claim.until)}")
    return f"{title(claim.subject)} · {about}"


def _done(answer: Answer, *lines: str) -> str:
    """Return an answer that quotes nothing of the past. Ingest knows it by its tool's name."""
    return "\n".join([*lines, *notices(answer)])
