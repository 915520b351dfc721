"""The commands that read the record. Stored text is made printable on its way out."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click
from click import style, unstyle

from khipumaq.app import queries, status
from khipumaq.cli import render_fleet, render_outline
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.options import criteria_options, session_ids
from khipumaq.cli.output import (
    folded,
    id_column,
    json_option,
    label,
    notices,
    print_answer,
    print_json,
    print_lines,
    width,
)
from khipumaq.marks import RECORD_NOTE
from khipumaq.results import encode
from khipumaq.search.audit import Audit
from khipumaq.search.filters import Criteria
from khipumaq.search.lookup import short_key
from khipumaq.search.outline import Outline, part_of
from khipumaq.search.overview import Description
from khipumaq.search.results import (
    Conversation,
    EpisodeView,
    RecalledEntry,
    RecalledEpisode,
    Refused,
    SessionList,
    SessionView,
    StepView,
    machine_of,
    shortened_step,
)
from khipumaq.search.usage import TokenCounts, UsageReport
from khipumaq.text import counted, printable
from khipumaq.times import local_day, local_time

_KEY_LENGTH = 8
_PART_BYTES = 24_000
_MAX_COUNTS = 12
_MAX_USAGE = 7
_USAGE_COLUMNS = {"requests": 9, "input": 13, "output": 12, "cache read": 15, "cache write": 13}


def _indented(text: str, margin: str, wrap: bool = False, **styles: Any) -> Iterator[str]:
    """Indent the text.

    With `wrap`, long lines are folded for a terminal. A pipe gets them as they are.
    """
    room = width() - len(unstyle(margin)) if wrap and sys.stdout.isatty() else 0
    for line in printable(text).rstrip().split("\n") if text.strip() else ():
        for row in folded(line, room) if 0 < room < len(line) else [line]:
            yield margin + (style(row, **styles) if styles else row)


def as_record(lines: Iterable[str]) -> Iterator[str]:
    """Head what goes to a pipe or a file with the note by which ingest knows our own answers."""
    if not sys.stdout.isatty():
        yield RECORD_NOTE
    yield from lines


def recalled(answer: queries.Recalled, full: bool = False) -> Iterator[str]:
    yield from notices(answer.notices)
    match answer:
        case RecalledEntry():
            about = [answer.source, answer.title, answer.ts and local_time(answer.ts)]
            yield label(" · ".join(filter(None, about)), 1000, dim=True)
            yield from _indented(answer.text, "  ", wrap=True)
        case Outline():
            yield from _session_head(answer.session)
            yield from render_outline.outline(answer)
        case RecalledEpisode():
            yield from _episode(answer, full)


def _episode(answer: RecalledEpisode, full: bool) -> Iterator[str]:
    episode = answer.episode
    yield _heading(episode, episode.model)
    yield label(f"session {episode.session_id} · {episode.source_file}", 1000, dim=True)
    episodes = [*(answer.before or ()), episode, *(answer.after or ())]
    if answer.step:
        yield "\n" + label(short_key(episode.key, answer.step), fg="yellow")
        yield from _step(episode.steps[0], "  ", whole=True)
    else:
        yield from _turns(episodes, in_full=episode.key, shorten=not full)
    is_shown = not answer.step and answer.turn_end in [each.key for each in episodes]
    if answer.conclusion and not is_shown:
        end = short_key(answer.turn_end)
        yield "\n" + label(f"The turn goes on. Its last reply: khipumaq recall {end}", dim=True)
        yield from render_outline.words("assistant", answer.conclusion)
    if answer.next_prompts:
        yield "\n" + style("What was said next", dim=True)
    for prompt in answer.next_prompts:
        yield from render_outline.words(episode.person, prompt, colour="green")


def conversation(answer: Conversation | RecalledEntry | Refused) -> Iterator[str]:
    if not isinstance(answer, Conversation):
        yield from recalled(answer)
        return
    yield from notices(answer.notices)
    yield from _session_head(answer.session)
    yield from _turns(answer.episodes)


def _session_head(session: SessionView) -> Iterator[str]:
    yield label(session.title or "(no title)", bold=True)
    yield _heading(session)
    yield label(f"session {session.session_id}", dim=True)
    if used := session.usage:
        tokens = f"{used.total:,} tokens in {counted(used.requests, 'request')}"
        yield label(f"{tokens}, {used.output_tokens:,} of them output", dim=True)
    if session.forked_from:
        yield label(f"forked from {session.forked_from}", dim=True)


def _heading(record: EpisodeView | SessionView, model: str | None = None) -> str:
    about = (record.branch, record.client, model, machine_of(record))
    project = label(record.project, fg="cyan", bold=True)
    return f"{project}  {label(' · '.join(filter(None, about)), dim=True)}"


def _turns(episodes: list[EpisodeView], in_full: str = "", shorten: bool = False) -> Iterator[str]:
    turns = set()
    for episode in episodes:
        margin = style("  │ ", dim=True) if episode.subagent else ""
        key = label(episode.key[:_KEY_LENGTH], fg="yellow")
        stamp = f"{style(local_time(episode.ts), dim=True)}  {key}"
        if episode.turn not in turns and episode.user_message:
            speaker = "brief" if episode.subagent else episode.person
            yield ""
            yield margin + label(speaker, fg="green", bold=True)
            yield from _indented(episode.user_message, margin + "  ", wrap=True)
        turns.add(episode.turn)
        speaker = "subagent" if episode.subagent else "assistant"
        silent = "" if episode.response else style("  (no reply)", dim=True)
        yield ""
        yield f"{margin}{style(speaker, fg='blue', bold=True)}  {stamp}{silent}"
        if whole := episode.key == in_full:
            yield from _indented(episode.reasoning, margin + "  ", wrap=True, dim=True, italic=True)
        for number, step in enumerate(episode.steps, 1):
            shown = shortened_step(step) if whole and shorten else step
            yield from _step(shown, margin + "  ", whole)
            if shown != step:
                command = f"khipumaq recall {short_key(episode.key, number)}"
                yield f"{margin}      {label(f'Shortened. All of it: {command}', dim=True)}"
        yield from _indented(episode.response, margin + "  ", wrap=True)


def _step(step: StepView, margin: str, whole: bool) -> Iterator[str]:
    sign = style("✗", fg="red", bold=True) if step.failed else style("✓", fg="green")
    sign = style("?", fg="yellow") if step.unfinished else sign
    room = max(20, width() - len(step.tool) - 12)
    if step.edit or (step.paths and step.input.startswith("file_path")):
        subject = " ".join(step.paths)
        # A path's news is at its end.
        short = label(subject if len(subject) <= room else f"…{subject[1 - room :]}")
    else:
        subject = step.command or step.input
        short = label(subject, room)
    tool = label(step.tool, bold=True)
    yield f"{margin}{sign} {tool} {short if whole else style(short, dim=True)}"
    if not whole:
        return
    margin += "    "
    if short != subject.strip():
        yield from _indented(subject, margin)
    for line in _indented(step.edit or "", ""):
        yield margin + style(line, fg={"+": "green", "-": "red"}.get(line[:1]))
    yield from _indented(step.output, margin, **({"fg": "red"} if step.failed else {"dim": True}))
    if step.unfinished:
        yield margin + style("Its end is not on record.", fg="yellow")


def sessions(answer: SessionList) -> Iterator[str]:
    yield from notices(answer.notices)
    rows = answer.sessions
    project_width = min(width() // 5, max((len(row.project) for row in rows), default=0))
    for row in rows:
        yield "  ".join(
            [
                id_column(row.session_id),
                style(local_day(row.ended), dim=True),
                style(label(row.project, project_width).ljust(project_width), fg="cyan"),
                style(f"{row.episodes:>4}", dim=True),
                label(row.title, max(20, width() - project_width - 35)),
            ]
        )
    more = f" Next: --offset {answer.next_offset}." if answer.next_offset else ""
    if rows or not answer.notices:
        yield style(f"{len(rows):,} of {counted(answer.total, 'session')}.{more}", dim=True)


def description(answer: Description) -> Iterator[str]:
    if answer.oldest and answer.newest:
        held = f"{counted(answer.episodes, 'episode')} in {counted(answer.sessions, 'session')}"
        yield f"{style(held, bold=True)}, {local_day(answer.oldest)} to {local_day(answer.newest)}"
        for title, counts in (
            ("Projects", [(row.project, row.count) for row in answer.projects]),
            ("Hosts", [(row.host, row.count) for row in answer.hosts]),
            ("Clients", [(row.client, row.count) for row in answer.clients]),
        ):
            yield "\n" + style(title, bold=True)
            for name, count in counts[:_MAX_COUNTS]:
                yield f"{count:>9,}  {label(name, fg='cyan')}"
            if rest := counts[_MAX_COUNTS:]:
                yield style(f"{'':>9}  and {len(rest):,} more; --json lists all", dim=True)
        yield ""
    elif not answer.notices:
        yield "No episode passes these filters."
    if answer.usage and answer.usage.requests:
        yield from _usage(answer.usage)
    if answer.fleet and not answer.fleet.failure:
        yield from render_fleet.machines(answer.fleet)
        yield ""
    yield from notices(answer.notices)


def _usage(usage: UsageReport) -> Iterator[str]:
    def row(counts: TokenCounts, name: str) -> str:
        cached = (counts.cache_read_tokens, counts.cache_write_tokens)
        numbers = (counts.requests, counts.input_tokens, counts.output_tokens, *cached)
        return "".join(map("{:>{},}".format, numbers, _USAGE_COLUMNS.values())) + f"  {name}"

    yield style("Tokens", bold=True)
    yield style("".join(name.rjust(room) for name, room in _USAGE_COLUMNS.items()), dim=True)
    yield row(usage, "in all")
    parts: list[list[tuple[TokenCounts, str]]] = [
        [(each, each.project) for each in usage.projects],
        [(each, each.model) for each in usage.models],
        [(each, each.day) for each in usage.days],
    ]
    for rows in parts:
        yield ""
        yield from (row(counts, label(name, fg="cyan")) for counts, name in rows[:_MAX_USAGE])
        if rest := rows[_MAX_USAGE:]:
            yield style(f"{'':>9}  and {len(rest):,} more; --json lists all", dim=True)
    yield ""


@click.command()
@click.argument("key")
@click.option(
    "--context", "neighbours", default=0, help="Also show this many episodes before and after."
)
@click.option("--full", is_flag=True, help="Do not shorten an episode's long steps.")
@click.option("--part", type=int, help="Only this part of a session's outline; -1 is its end.")
@local_only_option
@json_option
def recall(key: str, neighbours: int, full: bool, part: int | None, as_json: bool) -> None:
    """Show an episode, a step, or a session's outline.

    An episode is one reply, with the prompt and the tool calls (steps) that led to it. KEY is an
    episode's key, KEY#N for its step N, or a session's id. It may also be a search's note:,
    commit:, file: or claim: key.
    """
    answer = queries.recall(context(), key, neighbours)
    if part is not None:
        if not isinstance(answer, Outline):
            raise click.UsageError("--part is for a session's outline. Leave it out.")
        answer = part_of(answer, part, lambda item: len(encode(item)), _PART_BYTES)
    print_answer(answer, as_json, lambda found: recalled(found, full))


@click.command()
@click.argument("session", shell_complete=session_ids)
@click.option("--outline", is_flag=True, help="Only the prompts, outcomes, files and commits.")
@click.option("--markdown", is_flag=True, help="As a document for a colleague, with the diffs.")
@local_only_option
@json_option
def show(session: str, outline: bool, markdown: bool, as_json: bool) -> None:
    """Show a session turn by turn.

    SESSION is its id, or any key from a search. --markdown leaves out reasoning and the output of
    steps that succeeded; with --outline too, it has only each prompt and its last reply.
    """
    if markdown:
        document = queries.hand_over(context(), session, with_steps=not outline)
        if not as_json:
            print_lines(notices(document.notices), err=True)
        print_answer(document, as_json, lambda found: [found.markdown.removesuffix("\n")])
    elif outline:
        answer = queries.show_outline(context(), session)
        print_answer(answer, as_json, lambda found: as_record(recalled(found)))
    else:
        print_answer(queries.show(context(), session), as_json, conversation)


@click.command()
@criteria_options
@local_only_option
@json_option
def describe(as_json: bool, **criteria: Any) -> None:
    """Say what is stored, and the tokens used (JSON when piped)."""
    answer = status.describe(context(), Criteria(**criteria))
    if as_json or not sys.stdout.isatty():
        print_json(answer, indent=2)
    else:
        print_lines(description(answer))


def findings(answer: Audit) -> Iterator[str]:
    yield from notices(answer.notices)
    yield style(f"The commonest openings of {counted(answer.prompts, 'prompt')}", bold=True)
    for each in answer.openings:
        example = label(each.example, max(20, width() - 36))
        key = label(each.key[:_KEY_LENGTH], fg="yellow")
        yield f"{each.count:>9,}  {key}  {style(label(each.client).ljust(11), dim=True)}  {example}"
    yield "\n" + style("Records that no parser knows", bold=True)
    for kind in answer.unknown_records:
        whose = f"{id_column(kind.session_id)}  {style(label(kind.client).ljust(11), dim=True)}"
        yield f"{kind.count:>9,}  {whose}  {label(kind.type)}"
    if not answer.unknown_records:
        yield f"{'none':>9}"


@click.command()
@click.option("--limit", default=30, show_default=True, help="How many openings to list.")
@local_only_option
@json_option
def audit(limit: int, as_json: bool) -> None:
    """List how prompts begin, and records that no parser knows.

    Run it after a client's update, to see whether its own text is being stored as yours.
    """
    print_answer(queries.audit(context(), limit), as_json, findings)


@click.command()
@click.option("--full", is_flag=True, help="Do not shorten long steps.")
@local_only_option
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def dump(full: bool) -> None:
    """Print every episode, one JSON object a line.

    The oldest comes first. Notices go to standard error.
    """
    for episode in queries.dump(
        context(), lambda notice: click.echo(printable(notice.text), err=True)
    ):
        if not full:
            episode.steps = list(map(shortened_step, episode.steps))
        print_json(episode)
    sys.stdout.flush()
