"""The command that verifies the store."""

from collections.abc import Iterator, Sequence

import click
from click import style

from khipumaq.app.checking import Checker
from khipumaq.check.local import Checked, FindingView
from khipumaq.cli.context import with_progress
from khipumaq.cli.output import json_option, label, notices, print_answer
from khipumaq.errors import KhipumaqError
from khipumaq.text import counted

_PROBLEMS_LISTED = 50


@click.command()
@click.option("--repair", is_flag=True, help="Repair what it finds, and check again.")
@click.option("--reclaim", is_flag=True, help="Also upload what another machine has forgotten.")
@click.option("--local", "is_local", is_flag=True, help="Skip the fleet's copy.")
@json_option
def check(repair: bool, reclaim: bool, is_local: bool, as_json: bool) -> None:
    """Verify the store, its archive, and the fleet's copy of both.

    It reads the whole archive and the backup, and exits with 1 if it finds a problem. It needs
    about as much temporary space as the store takes.
    """

    if reclaim and (is_local or not repair):
        raise click.UsageError("--reclaim goes with --repair, and without --local.")
    with with_progress() as working:
        checker = Checker(working, is_local)
        answer = checker.repair(reclaim) if repair else checker.check()
    print_answer(answer, as_json, _render_checked)
    if problems := answer.problems:
        advice = "left, which --repair cannot fix by itself" if repair else "found"
        then = "" if repair else " Run `khipumaq check --repair`."
        raise KhipumaqError(f"{counted(len(problems), 'problem')} {advice}.{then}")


def _render_checked(answer: Checked) -> Iterator[str]:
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
