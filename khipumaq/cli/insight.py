"""The commands that compare failures and sessions."""

import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import click
from click import style

from khipumaq.app import insight, queries
from khipumaq.cli import reading
from khipumaq.cli.context import context, local_only_option, with_progress
from khipumaq.cli.options import criteria_options, filters, lens_option, session_ids
from khipumaq.cli.output import id_column, json_option, label, notices, print_answer, width
from khipumaq.cli.render_standup import stand_up
from khipumaq.insight.results import (
    GOING_BY,
    Bridge,
    Cluster,
    FailureMatch,
    FailureMatches,
    Predictions,
    ProjectGap,
    SimilarSessions,
    Topology,
)
from khipumaq.insight.signature import error_lines
from khipumaq.search.filters import Criteria
from khipumaq.search.results import StepView, machine_of
from khipumaq.semantic import VectorsMade
from khipumaq.text import counted, decode_unicode
from khipumaq.times import local_day

_MAX_INPUT_BYTES = 16 * 2**20

_ERROR_LINES, _EDIT_LINES, _SAID_LINES = 4, 6, 6
_LISTED = 15


@click.command()
@click.option(
    "--like", metavar="SESSION", multiple=True, help="The most similar first. May be repeated."
)
@click.option(
    "--unlike", metavar="SESSION", multiple=True, help="The least similar first. May be repeated."
)
@click.option("--long", is_flag=True, help="A stand-up: what was done, by day and project.")
@filters(default_limit=50)
@lens_option
@local_only_option
@json_option
def sessions(
    like: tuple[str, ...],
    unlike: tuple[str, ...],
    long: bool,
    limit: int,
    offset: int,
    lens: dict[str, float],
    as_json: bool,
    **criteria: Any,
) -> None:
    """List the latest sessions, or those most like some others."""
    if long and (like or unlike):
        raise click.UsageError("--long goes by day, and --like and --unlike by likeness. Give one.")
    if like or unlike:
        answer = insight.similar(context(), like, unlike, Criteria(**criteria), limit, offset, lens)
        print_answer(answer, as_json, _render_neighbours)
    elif lens:
        raise click.UsageError("--lens weighs a comparison. Give --like or --unlike too.")
    elif long:
        done = queries.stand_up(context(), Criteria(**criteria), limit, offset)
        print_answer(done, as_json, lambda found: reading.as_record(stand_up(found)))
    else:
        latest = queries.sessions(context(), Criteria(**criteria), limit, offset)
        print_answer(latest, as_json, reading.sessions)


@click.command(
    "seen-error", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument("text", nargs=-1, type=click.UNPROCESSED)
@criteria_options
@click.option("--limit", default=5, show_default=True, help="How many to list, up to 100.")
@local_only_option
@json_option
def seen_error(text: tuple[str, ...], limit: int, as_json: bool, **criteria: Any) -> None:
    """Find this error in past sessions, with what fixed it.

    Without TEXT, or with -, it reads standard input: make 2>&1 | khipumaq seen-error. Matches that
    have a fix come first.
    """
    given = " ".join(text) if text not in ((), ("-",)) else _standard_input()
    answer = insight.seen_error(context(), given, Criteria(**criteria), limit)
    print_answer(answer, as_json, lambda found: _render_matches(found, given))


def _standard_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give the error as TEXT, or on standard input.")
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise click.UsageError("That is over 16 MiB. Give the part with the error, as `tail` does.")
    return decode_unicode(data)


@click.command()
@click.argument("session", shell_complete=session_ids)
@click.option("--at", metavar="KEY", help="Go on from this episode, not from the last.")
@click.option("--turns", default=2, show_default=True, help="Last turns to compare, up to 10.")
@click.option("--horizon", default=1, show_default=True, help="Steps to look ahead, up to 10.")
@click.option(
    "--neighbours", default=30, show_default=True, help="Similar points that vote, up to 200."
)
@criteria_options
@click.option("--limit", default=5, show_default=True, help="How many actions to list, up to 50.")
@local_only_option
@json_option
def predict(
    session: str,
    at: str | None,
    turns: int,
    horizon: int,
    neighbours: int,
    limit: int,
    as_json: bool,
    **criteria: Any,
) -> None:
    """Rank what came next at similar points of other sessions."""
    where = Criteria(**criteria)
    answer = insight.next_actions(context(), session, where, turns, horizon, neighbours, limit, at)
    print_answer(answer, as_json, _render_predictions)


@click.command()
@click.option(
    "--neighbours", default=5, show_default=True, help="Edges from each session, up to 20."
)
@criteria_options
@click.option(
    "--limit", default=10_000, show_default=True, help="Latest sessions to use, up to 20,000."
)
@lens_option
@local_only_option
@json_option
def topology(
    neighbours: int, limit: int, lens: dict[str, float], as_json: bool, **criteria: Any
) -> None:
    """Show clusters of sessions, and projects' bridges and gaps.

    A bridge is a pair of similar sessions in two projects. A gap is two projects that are alike
    overall but have no bridge.
    """
    answer = insight.topology(context(), Criteria(**criteria), neighbours, limit, lens)
    print_answer(answer, as_json, _render_topology)


@click.command()
@json_option
def embed(as_json: bool) -> None:
    """Fetch semantic search's model, and make its missing vectors.

    Sweeps do this in the background once `semantic = yes` is set. It can be stopped and run again.
    """
    from khipumaq.app.ingesting import make_vectors

    with with_progress() as working:
        answer = make_vectors(working)
    print_answer(answer, as_json, _render_embedded)


def _render_matches(answer: FailureMatches, asked: str) -> Iterator[str]:
    yield from notices(answer.notices)
    room = width() - 6
    for match in answer.matches:
        where = f"{label(match.project, 40, fg='cyan')}  {label(machine_of(match), 40, dim=True)}"
        yield f"{id_column(match.key)}  {label(local_day(match.ts), dim=True)}  {where}"
        if match.matched_by == "meaning":
            yield style("  Matched by meaning, not by its words.", fg="yellow")
        if match.pasted:
            yield style("  Pasted into a prompt:", dim=True)
        if match.command:
            yield f"  $ {label(match.command, room)}"
        for line in _cause(match.error, asked, room):
            yield f"    {label(line, room, fg='red')}"
        yield from _outcome(match, room)
        yield ""
    if answer.matches:
        shown = f"{len(answer.matches):,} of {counted(answer.total, 'failure')}"
        yield style(f"{shown}. `khipumaq recall KEY --context 2` shows more of one.", dim=True)
    elif not answer.notices:
        yield "No stored failure is close to this one."


def _outcome(match: FailureMatch, room: int) -> Iterator[str]:
    if match.explanation:
        yield style("  The assistant said:", dim=True)
        words = " ".join(match.explanation.split())
        for line in textwrap.wrap(words, max(20, room), max_lines=_SAID_LINES, placeholder=" …"):
            yield f"    {label(line, room)}"
    if match.fix:
        how = GOING_BY.get(match.evidence or "", "")
        legend = " (* marks what mattered)" * any(step.mattered for step in match.fix)
        yield style(f"  It succeeded{how and how + ','} after{legend}:", fg="green")
    elif match.fixed:
        yield style("  It succeeded with nothing done.", dim=True)
    else:
        yield style(f"  It was not seen to succeed.{' Then:' * bool(match.followed)}", dim=True)
    for step in match.fix:
        yield from _step_lines(step, "*" if step.mattered else " ", room)
    for later in match.followed:
        yield from _step_lines(later, " ", room)


def _step_lines(step: StepView, mark: str, room: int) -> Iterator[str]:
    yield f"  {mark} {label('(failed) ' * step.failed + _step(step), room)}"
    for line in (step.edit or "").splitlines()[:_EDIT_LINES]:
        yield f"      {label(line, room - 2, dim=True)}"


def _cause(error: str, asked: str, room: int) -> Iterator[str]:
    """Yield the lines of an error that name its cause, without the advice or summary after them.

    The one that is most like what was asked is among them, and whole.
    """
    lines = [line for line in error.splitlines() if line.strip()]
    shown = lines[-_ERROR_LINES:]
    if len(lines) > _ERROR_LINES and (telling := error_lines(error)):
        shown = list(telling[:_ERROR_LINES])
    words = set(re.findall(r"\w+", asked.lower()))
    best = max(
        [*shown, *lines],
        key=lambda line: len(words & {*re.findall(r"\w+", line.lower())}),
        default="",
    )
    for line in shown if best in shown else [*shown[:-1], best]:
        is_best, best = line == best, "" if line == best else best
        yield from textwrap.wrap(line, max(20, room), break_on_hyphens=False) if is_best else [line]


def _step(step: StepView) -> str:
    if step.command and not step.edit:
        return f"$ {step.command}"
    return f"{step.tool} {', '.join(step.paths) or step.input}"


def _render_neighbours(answer: SimilarSessions) -> Iterator[str]:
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


def _render_predictions(answer: Predictions) -> Iterator[str]:
    yield from notices(answer.notices)
    for each in answer.predictions:
        points = style(f"at {counted(each.count, 'point')}", dim=True)
        yield f"{each.score:4.0%}  {label(each.action, 60, bold=True)}  {points}"
        yield f"      {id_column(each.key)}  {label(_step(each.step), width() - 22)}"


def _render_topology(answer: Topology) -> Iterator[str]:
    yield from notices(answer.notices)
    if not answer.nodes:
        return
    sizes = [counted(len(answer.edges), "edge"), counted(len(answer.clusters), "cluster")]
    yield f"{counted(len(answer.nodes), 'session')}, {' and '.join(sizes)}."
    if alone := sum(node.cluster is None for node in answer.nodes):
        yield f"In no cluster: {counted(alone, 'session')}."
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


def _render_embedded(answer: VectorsMade) -> Iterator[str]:
    yield f"Made {counted(answer.vectors, 'vector')} with {label(answer.model)}."
