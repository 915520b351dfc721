"""What `forget`, `snapshot` and `check` say to a person."""

from collections.abc import Iterator, Sequence

from click import style

from khipumaq.cli import render_fleet
from khipumaq.cli.lines import id_column, label, notices, width
from khipumaq.custody.choosing import ListedSession
from khipumaq.custody.exporting import SnapshotExported
from khipumaq.custody.findings import Checked, FindingView
from khipumaq.custody.forgetting import ForgetResult
from khipumaq.custody.importing import SnapshotImported
from khipumaq.text import counted

_ID_LENGTH = 18
_PROBLEMS_LISTED = 50


def records(
    sessions: Sequence[ListedSession],
    notes: Sequence[str] = (),
    claims: Sequence[str] = (),
    with_hosts: bool = False,
) -> Iterator[str]:
    """List all of these, however many, since the person is asked to agree to them."""
    with_hosts = with_hosts or len({row.host for row in sessions}) > 1
    places = [label(f"{r.project}@{r.host}" if with_hosts else r.project, 32) for r in sessions]
    place_width = max(map(len, places), default=0)
    for row, place in zip(sessions, places, strict=True):
        fork = f"(goes with {row.fork_of[:8]}) " if row.fork_of else ""
        yield "  ".join(
            [
                id_column(row.session_id, _ID_LENGTH),
                style(label(row.ended[:10]).ljust(10), dim=True),
                style(place.ljust(place_width), fg="cyan"),
                style(f"{row.episodes:>4}", dim=True),
                label(fork + row.title, max(20, width() - place_width - 40)),
            ]
        ).rstrip()
    yield from (f"{label(name, fg='yellow')}  a note" for name in notes)
    yield from (f"{label(name, fg='yellow')}  a claim" for name in claims)


def to_forget(answer: ForgetResult) -> Iterator[str]:
    return records(answer.sessions, answer.notes, answer.claims, answer.everywhere)


def _amount(answer: ForgetResult) -> str:
    parts = _counted(session=len(answer.sessions), note=len(answer.notes), claim=len(answer.claims))
    if answer.sessions:
        parts[0] += f" ({counted(sum(row.episodes for row in answer.sessions), 'episode')})"
    return " and ".join(parts)


def _counted(**amounts: int) -> list[str]:
    return [counted(number, noun) for noun, number in amounts.items() if number]


def question(answer: ForgetResult) -> str:
    where = " on every machine" if answer.everywhere else ""
    return f"Forget {_amount(answer)}{where}? This cannot be undone."


def forgotten(answer: ForgetResult, is_listed: bool) -> Iterator[str]:
    if not is_listed:
        yield from to_forget(answer)
    amount, fleet = _amount(answer), answer.fleet
    has_arrived = answer.everywhere or (fleet and not (fleet.failure or fleet.refused))
    where = ", here and in the fleet store" if has_arrived else ""
    yield f"Forgot {amount}{where}." if amount else "There is nothing to forget."
    yield from notices(answer.notices)


def exported(answer: SnapshotExported) -> Iterator[str]:
    held = [counted(answer.sessions, "session")]
    held += _counted(attachment=answer.attachments, note=answer.notes, tombstone=answer.tombstones)
    where = "standard output" if answer.file == "-" else label(answer.file, 1000)
    yield f"Wrote {', '.join(held)} to {where} ({answer.bytes / 1e6:,.1f} MB)."
    for session_id in answer.incomplete[:_PROBLEMS_LISTED]:
        yield f"Incomplete: {label(session_id)}"


def imported(answer: SnapshotImported) -> Iterator[str]:
    added = (
        [counted(answer.sessions, "session"), counted(answer.episodes, "episode")]
        if answer.files
        else []
    )
    if added := added + _counted(attachment=answer.attachments, note=answer.notes):
        *first, last = added
        yield f"Added {', '.join(first)} and {last}." if first else f"Added {last}."
    elif not answer.removed:
        yield "The snapshot has nothing new."
    for name, count in (("forgotten", answer.forgotten), ("excluded", answer.excluded)):
        if count:
            yield f"Left out as {name}: {counted(count, 'session')}."
    for name in answer.removed:
        yield f"Forgot {label(name)}, as the snapshot says."
    for row in answer.kept.sessions:
        about = f"{label(row.project, 32)}: {label(row.title, 50)}"
        yield f"Kept session {label(row.session_id)} ({about})."
    for name in answer.kept.notes:
        yield f"Kept note {label(name)}."
    if answer.fleet:
        yield from render_fleet.delivered(answer.fleet)
    yield from notices(answer.notices)


def checked(answer: Checked) -> Iterator[str]:
    yield from _findings(answer.repaired, style("repaired", fg="green"))
    yield from _findings(answer.problems, style("problem ", fg="red"))
    if answer.set_aside:
        yield f"The store was rebuilt. The damaged one is {label(answer.set_aside, 1000)}."
    if answer.ok:
        files = counted(answer.files, "archived file")
        held = f"{counted(answer.episodes, 'episode')} of {files}"
        compared = f", {answer.compared:,} compared with the fleet's" if answer.compared else ""
        yield f"The store is sound: {held}{compared}."
    yield from notices(answer.notices)


def _findings(findings: Sequence[FindingView], word: str) -> Iterator[str]:
    for finding in findings[:_PROBLEMS_LISTED]:
        yield f"{word}  {label(finding.detail, 1000)}"
    if more := findings[_PROBLEMS_LISTED:]:
        yield f"{word}  And {len(more):,} more, which --json lists."
