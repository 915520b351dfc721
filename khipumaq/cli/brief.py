"""The command that shows what an agent is told at the start of a session."""

from collections.abc import Iterator

import click

from khipumaq.app import briefing
from khipumaq.brief.contents import Brief
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.output import json_option, notices, print_answer


@click.command()
@click.option("--scope", metavar="PROJECT", help="Use this project, not the current folder's.")
@click.option(
    "--all", "is_whole", is_flag=True, help="Also show the instructions and notes that do not fit."
)
@click.option("--dismiss", metavar="KEY", help="Drop this instruction on all your machines.")
@local_only_option
@json_option
def brief(scope: str | None, is_whole: bool, dismiss: str | None, as_json: bool) -> None:
    """Print what an agent is told when it starts in this project."""
    if dismiss is None:
        answer = briefing.brief(context(), scope, is_whole)
    else:
        from khipumaq.app.notes_and_claims import dismiss_instruction

        dismissed = dismiss_instruction(context(), dismiss)
        answer = briefing.brief(context(), scope, is_whole)
        answer.notices += dismissed.notices
    print_answer(answer, as_json, _render)


def _render(answer: Brief) -> Iterator[str]:
    yield from answer.text.splitlines()
    yield from notices(answer.notices)
