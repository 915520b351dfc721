"""The options that several questions share."""

from collections.abc import Callable

import click

_Command = Callable[..., None]


def filters(default_limit: int) -> Callable[[_Command], _Command]:
    options = (
        click.option("--scope", metavar="PROJECT", default="all", help="Only this project."),
        click.option("--since", metavar="WHEN", help="An ISO date or time (UTC), or an age: 7d."),
        click.option("--until", metavar="WHEN", help="The same; a day is included."),
        click.option("--host", metavar="NAME", help="Only this machine."),
        click.option("--client", metavar="NAME", help="claude-code, codex or cowork."),
        click.option("--person", metavar="NAME", help="Only this person."),
        click.option("--limit", default=default_limit, show_default=True, help="How many to list."),
        click.option("--offset", default=0, help="How many to skip."),
    )

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _weights(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    try:
        pairs = (entry.partition("=") for value in given for entry in value.split(","))
        return {lens.strip(): float(weight) for lens, _sign, weight in pairs}
    except ValueError:
        raise click.BadParameter("write a lens and its weight, as in error=2") from None


lens_option = click.option(
    "--lens",
    metavar="NAME=WEIGHT",
    multiple=True,
    callback=_weights,
    help="Weigh content, tool, path, error or code: error=2.",
)
