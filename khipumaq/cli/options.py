"""The options that several questions share."""

from collections.abc import Callable

import click

from khipumaq.cli.completing import of_origins
from khipumaq.cli.output import Command


def _name_option(
    flag: str, field: str, said: str, default: str | None = None
) -> Callable[[Command], Command]:
    completer = of_origins(field)
    return click.option(
        flag, metavar=field.upper(), default=default, help=said, shell_complete=completer
    )


def criteria_options(command: Command) -> Command:
    options = (
        _name_option("--scope", "project", "Only this project.", default="all"),
        click.option("--since", metavar="WHEN", help="An ISO date or time (UTC), or an age: 7d."),
        click.option("--until", metavar="WHEN", help="The same; a day is included."),
        _name_option("--host", "host", "Only this machine."),
        _name_option("--client", "client", "Such as claude-code, codex or gemini."),
        _name_option("--person", "person", "Only this person."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def filters(default_limit: int) -> Callable[[Command], Command]:
    """The criteria, and a page."""
    limit = click.option(
        "--limit", default=default_limit, show_default=True, help="How many to list."
    )
    offset = click.option("--offset", default=0, help="How many to skip.")
    return lambda command: criteria_options(limit(offset(command)))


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
