"""Briefs, notes and claims as lines for a person."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from click import style

from khipumaq.cli.lines import folded, label, notices, when, width
from khipumaq.knowledge.brief import About
from khipumaq.knowledge.export import Exported
from khipumaq.knowledge.notes import NoteList, Remembered
from khipumaq.knowledge.telling import Claimed, ClaimList, Released
from khipumaq.results import ClaimView
from khipumaq.text import counted, printable

if TYPE_CHECKING:
    from khipumaq.knowledge.reviewing import Commented

_WHOLE = 5000


def _in_utc(ts: str) -> str:
    return f"{when(ts)} UTC"


def _text(text: str, margin: str = "    ") -> Iterator[str]:
    for line in printable(text).split("\n"):
        rows = folded(line, width() - len(margin))
        yield from (margin + row for row in rows or [""])


def brief(answer: About) -> Iterator[str]:
    yield from notices(answer.notices)
    if answer.claims:
        yield style("Claims", bold=True)
    for claim in answer.claims:
        yield from _claim(claim, "  ")
    for title, items in (
        ("Rules", answer.rules),
        ("Decisions", answer.decisions),
        ("Notes", answer.notes),
        ("Commits", answer.commits),
        ("Episodes", answer.episodes),
    ):
        if items:
            yield style(title, bold=True)
        for item in items:
            aside = item.title or (item.ts or "")[:10]
            yield f"  {label(item.source, 1000, fg='cyan')}  {label(aside, dim=True)}".rstrip()
            yield from _text(item.text)


def remembered(answer: Remembered) -> Iterator[str]:
    note = answer.note
    yield from notices(answer.notices)
    if not note.text:
        yield label(f"Forgot note {note.id}. If it was exported, run `khipumaq export` again.")
        return
    instead = f", in the place of {note.supersedes}" if note.supersedes else ""
    yield label(f"Remembered in {note.project} as note {note.id}{instead}.")


def notes(answer: NoteList) -> Iterator[str]:
    yield from notices(answer.notices)
    for note in answer.notes:
        about = [_in_utc(note.ts), note.person, note.client, note.host, note.branch]
        about += ["private"] * note.private
        about += [f"superseded by {note.superseded_by}"] if note.superseded_by else []
        aside = label(" · ".join(filter(None, about)), 1000, dim=True)
        yield f"{label(note.id, fg='yellow')}  {aside}"
        yield from _text(note.text, "  ")
    if not answer.notes:
        yield label(f"There is no note in {answer.project}. Add one: khipumaq remember TEXT")


def claimed(answer: Claimed) -> Iterator[str]:
    yield from notices(answer.notices)
    yield "Claimed. An agent that asks about it is now told:"
    yield from _text(answer.refusal, "  ")
    yield style("Each question that you ask here renews it. `khipumaq done` releases it.", dim=True)


def claims(answer: ClaimList) -> Iterator[str]:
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
    who = f"{claim.holder} on {claim.host}{branch}, until {_in_utc(claim.until)}"
    yield f"{margin}  {label(who, 1000)}"
    for override in claim.overrides or ():
        who = f"overridden by {override.by} on {override.host}, {_in_utc(override.ts)}:"
        yield f"{margin}  {label(who, 1000, fg='red')}"
        yield from _text(override.reason, f"{margin}    ")


def released(answer: Released) -> Iterator[str]:
    yield from notices(answer.notices)
    for claim in answer.released:
        yield label(f"Released “{claim.subject}”, held by {claim.holder}.", _WHOLE)
    if not answer.released:
        yield "You hold no claim in this project."


def exported(answer: Exported) -> Iterator[str]:
    yield from notices(answer.notices)
    held = f"{counted(answer.notes, 'note')} and {counted(answer.claims, 'claim')}"
    changed = f"Wrote {held} to {answer.file}. Commit it to share them."
    yield label(changed if answer.changed else f"{answer.file} is current: {held}.", _WHOLE)


def commented(answer: "Commented", dry_run: bool) -> Iterator[str]:
    """A runner obeys commands in its log, so a real run prints no one's text."""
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
