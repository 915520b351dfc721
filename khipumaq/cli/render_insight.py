"""Earlier fixes, like sessions, next actions and the topology, for a terminal."""

from collections.abc import Iterator

from click import style

from khipumaq.cli.lines import id_column, label, notices, width
from khipumaq.insight.signature import error_lines
from khipumaq.insight.views import (
    Bridge,
    Cluster,
    FailureMatches,
    Predictions,
    ProjectGap,
    SimilarSessions,
    Topology,
)
from khipumaq.search.views import StepView
from khipumaq.semantic import VectorsMade
from khipumaq.text import counted

_ERROR_LINES, _EDIT_LINES = 4, 6
_LISTED = 15


def matches(answer: FailureMatches) -> Iterator[str]:
    yield from notices(answer.notices)
    room = width() - 6
    for match in answer.matches:
        where = f"{label(match.project, 40, fg='cyan')}  {label(match.host, 40, dim=True)}"
        yield f"{id_column(match.key)}  {label(match.ts[:10], dim=True)}  {where}"
        if match.matched_by == "meaning":
            yield style("  Matched by meaning, not by its words.", fg="yellow")
        yield f"  $ {label(match.command, room)}"
        for line in _cause(match.error):
            yield f"    {label(line, room, fg='red')}"
        if match.fix:
            yield style("  It succeeded after:", fg="green")
        else:
            outcome = "succeeded with nothing done" if match.fixed else "was not seen to succeed"
            yield style(f"  It {outcome}.", dim=True)
        for step in match.fix:
            mark = "(failed) " if step.failed else ""
            yield f"    {label(mark + _step(step), room)}"
            for line in (step.edit or "").splitlines()[:_EDIT_LINES]:
                yield f"      {label(line, room - 2, dim=True)}"
        yield ""
    if answer.matches:
        shown = f"{len(answer.matches):,} of {counted(answer.total, 'failure')}"
        yield style(f"{shown}. `khipumaq recall KEY --context 2` shows more of one.", dim=True)
    elif not answer.notices:
        yield "No stored failure is close to this one."


def _cause(error: str) -> list[str]:
    """Advice or a summary may follow the lines that name the cause."""
    lines = [line for line in error.splitlines() if line.strip()]
    if len(lines) > _ERROR_LINES and (telling := error_lines(error)):
        return list(telling[:_ERROR_LINES])
    return lines[-_ERROR_LINES:]


def _step(step: StepView) -> str:
    if step.command and not step.edit:
        return f"$ {step.command}"
    return f"{step.tool} {', '.join(step.paths) or step.input}"


def neighbours(answer: SimilarSessions) -> Iterator[str]:
    yield from notices(answer.notices)
    rows = answer.sessions
    project_width = min(width() // 5, max((len(row.project) for row in rows), default=0))
    for row in rows:
        strongest = max(row.lenses, key=lambda lens: abs(row.lenses[lens]))
        yield "  ".join(
            [
                id_column(row.session_id),
                f"{row.score:5.2f} {style(strongest.ljust(7), dim=True)}",
                style(label(row.project, project_width).ljust(project_width), fg="cyan"),
                label(row.title, max(20, width() - project_width - 33)),
            ]
        )
    more = f" Next: --offset {answer.next_offset}." if answer.next_offset else ""
    yield style(f"{len(rows):,} of {counted(answer.total, 'session')}.{more}", dim=True)


def predictions(answer: Predictions) -> Iterator[str]:
    yield from notices(answer.notices)
    for each in answer.predictions:
        points = style(f"at {counted(each.count, 'point')}", dim=True)
        yield f"{each.score:4.0%}  {label(each.action, 60, bold=True)}  {points}"
        yield f"      {id_column(each.key)}  {label(_step(each.step), width() - 22)}"


def topology(answer: Topology) -> Iterator[str]:
    yield from notices(answer.notices)
    if not answer.nodes:
        return
    sizes = [counted(len(answer.edges), "edge"), counted(len(answer.clusters), "cluster")]
    yield f"{counted(len(answer.nodes), 'session')}, {' and '.join(sizes)}."
    yield from _section("Clusters", list(map(_cluster, answer.clusters)))
    bridges = [_link(each, each.sessions) for each in answer.bridges]
    yield from _section("Bridges: like sessions in two projects", bridges)
    gaps = [_link(each, []) for each in answer.gaps]
    yield from _section("Gaps: projects that look alike, with no bridge", gaps)


def _section(title: str, items: list[Iterator[str]]) -> Iterator[str]:
    if items:
        yield style(f"\n{title}", bold=True)
    for lines in items[:_LISTED]:
        yield from lines
    if more := items[_LISTED:]:
        yield style(f"  and {len(more):,} more, which --json lists", dim=True)


def _cluster(cluster: Cluster) -> Iterator[str]:
    projects = ", ".join(each.project for each in cluster.projects)
    yield f"  {cluster.size:>5,}  {label(cluster.label, width() - 10)}"
    yield f"         {id_column(cluster.centre)}  {label(projects, width() - 25, fg='cyan')}"


def _link(link: Bridge | ProjectGap, sessions: list[str]) -> Iterator[str]:
    projects = " and ".join(label(name, 30, fg="cyan") for name in link.projects)
    yield "  ".join([f"  {link.similarity:5.2f}", projects, *map(id_column, sessions)])
    yield f"         {label(', '.join(link.words), width() - 10, dim=True)}"


def embedded(answer: VectorsMade) -> Iterator[str]:
    yield f"Made {counted(answer.vectors, 'vector')} with {label(answer.model)}."
