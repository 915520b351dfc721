"""The commands about the current folder's project: `about`, notes and claims."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click
from click import style

from khipumaq.app import notes_and_claims
from khipumaq.app.about import About
from khipumaq.app.about import about as gather_about
from khipumaq.app.about_histories import FileHistory, facts_of, words_of
from khipumaq.app.about_said import Remark
from khipumaq.claims.claims import Claimed, ClaimList, Released
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.output import folded, json_option, label, notices, print_answer, width
from khipumaq.notes.export import Exported
from khipumaq.notes.notes import NoteList, Remembered
from khipumaq.results import ClaimView
from khipumaq.search.gist import run_on
from khipumaq.search.hits import Excerpt
from khipumaq.search.lookup import short_key, short_session
from khipumaq.search.results import machine_of
from khipumaq.text import counted, decode_prose, printable
from khipumaq.times import local_day, local_time

if TYPE_CHECKING:
    from khipumaq.claims.pull_requests import Commented

# Enough for the longest note in any encoding, and to see that a text is longer.
_MAX_INPUT_BYTES = 2**16

_WHOLE = 5000


def _joined(words: tuple[str, ...]) -> str:
    """Join the words into one subject, and put back the quotes that the shell took from a path."""
    is_spaced = [len(words) > 1 and " " in word and os.path.lexists(word) for word in words]
    return " ".join(f'"{w}"' if spaced else w for w, spaced in zip(words, is_spaced, strict=True))


@click.command()
@click.argument("subject", nargs=-1, required=True)
@click.option(
    "--scope", metavar="PROJECT", help="Use this project, or all, not the current folder's."
)
@local_only_option
@json_option
def about(subject: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """Say what is known of a file, a topic or a command.

    It comes from this project's rules, decision records, notes, commits, past sessions and claims;
    source code is not searched. For a file or folder it lists the sessions that changed it. For
    tests, build, lint, types, commands or a program's name it lists the commands that worked.
    """
    print_answer(gather_about(context(), _joined(subject), scope), as_json, _render_brief)


@click.command()
@click.argument("text", nargs=-1)
@click.option("--supersedes", metavar="ID", default="", help="The note that this one replaces.")
@click.option(
    "--private",
    is_flag=True,
    help="Keep it out of the exported file. A team still sees it if the project is shared.",
)
@click.option("--forget", metavar="ID", help="Erase this note, and write none.")
@local_only_option
@json_option
def remember(
    text: tuple[str, ...], supersedes: str, private: bool, forget: str | None, as_json: bool
) -> None:
    """Keep a note for this project.

    A TEXT of - is read from standard input. A note has up to 4,000 characters.
    """
    if forget is not None and (text or supersedes or private):
        raise click.UsageError("--forget goes alone. To replace a note, use --supersedes.")
    said = (
        decode_prose(sys.stdin.buffer.read(_MAX_INPUT_BYTES)) if text == ("-",) else " ".join(text)
    )
    if forget is None:
        answer = notes_and_claims.remember(context(), said, supersedes, private)
    else:
        answer = notes_and_claims.forget_note(context(), forget)
    print_answer(answer, as_json, _render_remembered)


@click.command()
@click.option("--all", "superseded", is_flag=True, help="Also those that were superseded.")
@local_only_option
@json_option
def notes(superseded: bool, as_json: bool) -> None:
    """List this project's notes, the newest first."""
    print_answer(notes_and_claims.list_notes(context(), superseded), as_json, _render_notes)


@click.command()
@click.argument("subject", nargs=-1, required=True)
@json_option
def claim(subject: tuple[str, ...], as_json: bool) -> None:
    """Say that you are working on a topic or on paths.

    Other agents get no answer on it until you run `khipumaq done`, or ask nothing here for 30
    minutes. A word with a / or a file extension is a path, * is a wildcard, and . is the whole
    project. It exits with 1 if it overlaps another claim.
    """
    print_answer(
        notes_and_claims.claim(context(), _joined(subject)),
        as_json,
        _render_claimed,
    )


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Those of every project.")
@local_only_option
@json_option
def claims(everywhere: bool, as_json: bool) -> None:
    """List who is working on what, and who has overridden it."""
    print_answer(
        notes_and_claims.list_claims(context(), everywhere),
        as_json,
        _render_claims,
    )


@click.command()
@click.argument("subject", nargs=-1)
@click.option("--force", is_flag=True, help="Release it even if it is someone else's.")
@local_only_option
@json_option
def done(subject: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Release a claim, or all of yours and your agents' here."""
    if force and not _joined(subject).strip():
        raise click.UsageError(
            "--force needs the SUBJECT to release. `khipumaq claims` lists them."
        )
    print_answer(
        notes_and_claims.release(context(), _joined(subject), force),
        as_json,
        _render_released,
    )


@click.command()
@json_option
def export(as_json: bool) -> None:
    """Write notes and claims to .khipumaq/decisions.md, to commit."""
    print_answer(notes_and_claims.export_decisions(context()), as_json, _render_exported)


@click.command("pr-comment")
@click.argument("number", type=click.IntRange(min=1), required=False)
@click.option(
    "--repository", metavar="OWNER/NAME", default="", help="By default $GITHUB_REPOSITORY."
)
@click.option("--dry-run", is_flag=True, help="Print the comment, and post nothing.")
@json_option
def pr_comment(number: int | None, repository: str, dry_run: bool, as_json: bool) -> None:
    """Comment on a GitHub pull request that touches claimed work.

    It needs $GITHUB_TOKEN, and $GITHUB_API_URL for GitHub Enterprise. Without NUMBER it takes the
    pull request from $GITHUB_EVENT_PATH. It keeps one comment up to date, and exits with 0 even if
    GitHub refuses.
    """
    answer = notes_and_claims.comment_on_pull_request(context(), repository, number or 0, dry_run)
    print_answer(answer, as_json, lambda answer: _render_commented(answer, dry_run))


def _text(text: str, margin: str = "    ") -> Iterator[str]:
    for line in printable(text).split("\n"):
        rows = folded(line, width() - len(margin))
        yield from (margin + row for row in rows or [""])


def _render_brief(answer: About) -> Iterator[str]:
    yield from notices(answer.notices)
    if answer.claims:
        yield style("Claims", bold=True)
    for claim in answer.claims:
        yield from _claim(claim, "  ")
    if answer.commands:
        yield style("Commands that worked", bold=True)
    for each in answer.commands:
        last = f"last {local_day(each.ts)} in {short_key(each.key, each.step)}"
        project = None if each.project == answer.project else each.project
        told = " · ".join(filter(None, (project, each.purpose, counted(each.times, "time"), last)))
        yield f"  {label(each.typed, 500, fg='cyan')}  {label(told, dim=True)}"
    for history in answer.histories:
        yield from _history(history, answer.project)
    latest = answer.latest
    groups: dict[str, Sequence[Excerpt]] = {
        "Rules": answer.rules,
        "Decisions": answer.decisions,
        "Notes": answer.notes,
        "Commits": answer.commits,
        "Latest word": [latest] if latest else [],
        "Episodes": [each for each in answer.episodes if not latest or each.key != latest.key],
    }
    for title, items in groups.items():
        if items:
            yield style(title, bold=True)
        for item in items:
            aside = item.title or local_day(item.ts or "")
            aside += f" · {item.said_by}" if isinstance(item, Remark) and item.said_by else ""
            yield f"  {label(item.source, 1000, fg='cyan')}  {label(aside, dim=True)}".rstrip()
            yield from _text(item.text)
            for later in item.then if isinstance(item, Remark) else ():
                yield from _text(f"then {later.said_by} ({short_key(later.key)}): {later.text}")


def _history(history: FileHistory, project: str) -> Iterator[str]:
    yield label(f"{counted(history.total, 'session')} changed {history.path}", 1000, bold=True)
    if since := history.since:
        if since.is_missing:
            yield style("  It is not in this checkout now.", fg="yellow")
        if since.modified:
            when = local_time(since.modified)
            yield style(f"  It has changed since, on disk at {when}, uncommitted.", fg="yellow")
        if count := len(since.commits) + since.other_commits:
            yield style(f"  It has changed since, in {counted(count, 'commit')}:", fg="yellow")
        for commit in since.commits:
            yield f"    {commit.hash}  {local_day(commit.ts)}  {label(commit.subject)}"
    for each in history.sessions:
        files = None if each.files == [history.path] else ", ".join(each.files)
        other = None if each.project == project else each.project
        about = (other, each.branch, each.client, machine_of(each), str(each.size), files)
        yield f"  {label(short_session(each.session_id), fg='cyan')}  {label(each.title, 100)}"
        yield f"  {label(' · '.join(filter(None, about)), 1000, dim=True)}"
        for turn in each.turns:
            key = label(short_key(turn.key, turn.step), fg="yellow")
            yield f"    {key}  {label(' · '.join([local_time(turn.ts), *facts_of(turn)]), 1000)}"
            for name, words in words_of(turn):
                yield from _text(f"{name}: {run_on(words)}", "      ")
        if each.other_turns:
            yield style(f"    and {counted(each.other_turns, 'smaller turn')}", dim=True)
    if rest := history.total - len(history.sessions):
        yield style(f"  and {rest:,} earlier", dim=True)


def _render_remembered(answer: Remembered) -> Iterator[str]:
    note = answer.note
    yield from notices(answer.notices)
    if not note.text:
        yield label(f"Forgot note {note.id}. If it was exported, run `khipumaq export` again.")
        return
    instead = f", in the place of {note.supersedes}" if note.supersedes else ""
    yield label(f"Remembered in {note.project} as note {note.id}{instead}.")


def _render_notes(answer: NoteList) -> Iterator[str]:
    yield from notices(answer.notices)
    for note in answer.notes:
        about = [local_time(note.ts), note.person, note.client, note.host, note.branch]
        about += ["private"] * note.private
        about += [f"superseded by {note.superseded_by}"] if note.superseded_by else []
        aside = label(" · ".join(filter(None, about)), 1000, dim=True)
        yield f"{label(note.id, fg='yellow')}  {aside}"
        yield from _text(note.text, "  ")
    if not answer.notes:
        yield label(f"There is no note in {answer.project}. Add one: khipumaq remember TEXT")


def _render_claimed(answer: Claimed) -> Iterator[str]:
    yield from notices(answer.notices)
    yield "Claimed. An agent that asks about it is now told:"
    yield from _text(answer.refusal, "  ")
    yield style("Each question that you ask here renews it. `khipumaq done` releases it.", dim=True)


def _render_claims(answer: ClaimList) -> Iterator[str]:
    yield from notices(answer.notices)
    for claim in answer.claims:
        yield from _claim(claim)
    if not answer.claims:
        where = "" if answer.project == "all" else f" in {answer.project}"
        yield label(f"Nothing is claimed{where}.")
    if answer.ended:
        yield style("\nOverridden, and since ended", bold=True)
    for claim in answer.ended:
        yield from _claim(claim)


def _claim(claim: ClaimView, margin: str = "") -> Iterator[str]:
    subject = label(claim.subject, _WHOLE, fg="yellow", bold=True)
    yield f"{margin}{subject}  {label(claim.project, fg='cyan')}"
    branch = f", branch {claim.branch}" if claim.branch else ""
    who = f"{claim.holder} on {claim.host}{branch}, until {local_time(claim.until)}"
    yield f"{margin}  {label(who, 1000)}"
    for override in claim.overrides or ():
        who = f"overridden by {override.by} on {override.host}, {local_time(override.ts)}:"
        yield f"{margin}  {label(who, 1000, fg='red')}"
        yield from _text(override.reason, f"{margin}    ")


def _render_released(answer: Released) -> Iterator[str]:
    yield from notices(answer.notices)
    for claim in answer.released:
        yield label(f"Released “{claim.subject}”, held by {claim.holder}.", _WHOLE)
    if not answer.released:
        yield "You hold no claim in this project."


def _render_exported(answer: Exported) -> Iterator[str]:
    yield from notices(answer.notices)
    held = f"{counted(answer.notes, 'note')} and {counted(answer.claims, 'claim')}"
    changed = f"Wrote {held} to {answer.file}. Commit it to share them."
    yield label(changed if answer.changed else f"{answer.file} is current: {held}.", _WHOLE)


def _render_commented(answer: "Commented", dry_run: bool) -> Iterator[str]:
    """Yield the lines to print.

    A CI runner executes commands in its log, so only a dry run prints people's text.
    """
    yield from notices(answer.notices)
    outcome, touched = answer.comment, counted(len(answer.claims), "claim")
    if dry_run and answer.body:
        yield answer.body
    elif outcome == "failed":
        yield "No comment was written."
    elif outcome == "none":
        yield "No claimed work is touched, so there is no comment."
    else:
        yield f"The pull request touches {touched}. The comment is {outcome}."
