"""The commands about the current folder's project."""

import os
import sys

import click

from khipumaq.app import notes_and_claims
from khipumaq.cli import render_knowledge
from khipumaq.cli.caller import context, local_only_option
from khipumaq.cli.output import json_option, print_answer
from khipumaq.knowledge import brief

# Enough for the longest note in any encoding, and to see that a text is longer.
_MAX_INPUT_BYTES = 2**16


def _joined(words: tuple[str, ...]) -> str:
    """The shell has taken the quotes from a path with a space in it."""
    is_spaced = [len(words) > 1 and " " in word and os.path.lexists(word) for word in words]
    return " ".join(f'"{w}"' if spaced else w for w, spaced in zip(words, is_spaced, strict=True))


@click.command()
@click.argument("subject", nargs=-1, required=True)
@click.option("--scope", metavar="PROJECT", help="Another project than this folder's, or all.")
@local_only_option
@json_option
def about(subject: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """Give a sourced brief on a topic, file or symbol.

    It comes from this project's rules, decisions, notes, commits, past sessions and claims.
    """
    print_answer(brief.about(context(), _joined(subject), scope), as_json, render_knowledge.brief)


@click.command()
@click.argument("text", nargs=-1)
@click.option("--supersedes", metavar="ID", default="", help="The note that this one replaces.")
@click.option("--private", is_flag=True, help="Keep it out of the exported file.")
@click.option("--forget", metavar="ID", help="Erase this note, and write none.")
@local_only_option
@json_option
def remember(
    text: tuple[str, ...], supersedes: str, private: bool, forget: str | None, as_json: bool
) -> None:
    """Keep a note for this project. A TEXT of - is read from standard input."""
    from khipumaq.knowledge.passages import decoded

    if forget is not None and (text or supersedes or private):
        raise click.UsageError("--forget goes alone. To replace a note, use --supersedes.")
    said = decoded(sys.stdin.buffer.read(_MAX_INPUT_BYTES)) if text == ("-",) else " ".join(text)
    if forget is None:
        answer = notes_and_claims.remember(context(), said, supersedes, private)
    else:
        answer = notes_and_claims.forget_note(context(), forget)
    print_answer(answer, as_json, render_knowledge.remembered)


@click.command()
@click.option("--all", "superseded", is_flag=True, help="Also those that were superseded.")
@local_only_option
@json_option
def notes(superseded: bool, as_json: bool) -> None:
    """List this project's notes, the newest first."""
    print_answer(
        notes_and_claims.list_notes(context(), superseded), as_json, render_knowledge.notes
    )


@click.command()
@click.argument("subject", nargs=-1, required=True)
@json_option
def claim(subject: tuple[str, ...], as_json: bool) -> None:
    """Say that you are working on a topic or on paths.

    Agents get no answer on it until you run `khipumaq done`, or ask nothing for 30 minutes.
    """
    print_answer(
        notes_and_claims.claim(context(), _joined(subject)), as_json, render_knowledge.claimed
    )


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Those of every project.")
@local_only_option
@json_option
def claims(everywhere: bool, as_json: bool) -> None:
    """List who is working on what, and who has overridden it."""
    print_answer(
        notes_and_claims.list_claims(context(), everywhere), as_json, render_knowledge.claims
    )


@click.command()
@click.argument("subject", nargs=-1)
@click.option("--force", is_flag=True, help="Also if it is someone else's.")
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
        render_knowledge.released,
    )


@click.command()
@json_option
def export(as_json: bool) -> None:
    """Write notes and claims to .khipumaq/decisions.md, to commit."""
    print_answer(notes_and_claims.export_decisions(context()), as_json, render_knowledge.exported)


@click.command("pr-comment")
@click.argument("number", type=click.IntRange(min=1), required=False)
@click.option("--repository", metavar="OWNER/NAME", default="", help="Or $GITHUB_REPOSITORY.")
@click.option("--dry-run", is_flag=True, help="Print the comment, and post nothing.")
@json_option
def pr_comment(number: int | None, repository: str, dry_run: bool, as_json: bool) -> None:
    """Comment on a GitHub pull request that touches claimed work.

    It needs $GITHUB_TOKEN. In a workflow, the NUMBER is that of the event's pull request.
    """
    answer = notes_and_claims.comment_on_pull_request(context(), repository, number or 0, dry_run)
    print_answer(answer, as_json, lambda answer: render_knowledge.commented(answer, dry_run))
