"""The reports of `install`, `uninstall` and `doctor`, as lines for a person."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from click import style

from khipumaq.config import Places
from khipumaq.text import counted, printable

if TYPE_CHECKING:
    from khipumaq.doctor.check import Diagnosis
    from khipumaq.wiring.report import WiringReport

_STATUS_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def report(done: "WiringReport", places: Places) -> Iterator[str]:
    for change in done.changes:
        for line in printable(change.diff).split("\n") if change.diff else ():
            yield style(line, fg=_DIFF_COLOURS.get(line[:1]))
    if any(change.diff for change in done.changes):
        yield ""
    width = max((len(change.client) for change in done.changes), default=0)
    for change in done.changes:
        action = f"would be {change.action}" if done.dry_run else change.action
        yield f"{style(change.client.ljust(width), bold=True)}  {action}  {printable(change.file)}"
    if done.changes:
        yield ""
    yield from _outcome(done, places)
    for notice in done.notices:
        yield style(printable(notice.text), fg="yellow")
    if done.cron:
        yield printable(done.cron)


def _outcome(done: "WiringReport", places: Places) -> Iterator[str]:
    if done.dry_run:
        yield "This was a dry run." if done.changed else "Nothing would change."
        return
    if not (done.changed or done.failures):
        yield "Nothing to change."
    if done.clients:
        wired = (f"{name} ({', '.join(parts)})" for name, parts in done.clients.items())
        yield f"Wired: {', '.join(wired)}."
    if any(change.backup for change in done.changes):
        yield printable(f"Copies of the files from before are in {places.state / 'backups'}.")
    if done.sweep:
        yield "A sweep has started in the background. `khipumaq doctor` shows how things stand."


def failures(done: "WiringReport") -> Iterator[str]:
    for failure in done.failures:
        yield f"Error: {printable(failure)}"


def checks(diagnosis: "Diagnosis") -> Iterator[str]:
    found = diagnosis.checks
    width = max(len(check.name) for check in found)
    for check in found:
        status = style(check.status.ljust(7), fg=_STATUS_COLOURS[check.status])
        yield f"{status}  {check.name.ljust(width)}  {printable(check.detail)}"
        if check.fix:
            yield f"{'':{width + 11}}fix: {style(printable(check.fix), bold=True)}"
    broken = sum(check.status == "failed" for check in found)
    warnings = sum(check.status == "warning" for check in found)
    yield ""
    if broken or warnings:
        yield f"{counted(broken, 'check')} failed; {counted(warnings, 'warning')}."
    else:
        yield "All is well."
