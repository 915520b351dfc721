"""The options that several commands share, and completion in a shell."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from khipumaq.cli.context import context
from khipumaq.cli.output import Command
from khipumaq.errors import KhipumaqError

if TYPE_CHECKING:
    from khipumaq.store.protocol import Readable

_SESSIONS = 50
_Names = Callable[["Readable", str], Iterable[str]]
_Completer = Callable[[click.Context, click.Parameter, str], list[str]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(parsed: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete these commands.

    It also completes projects, hosts and session ids. For bash, put this in ~/.bashrc: eval
    "$(khipumaq completion bash)"
    """
    from click.shell_completion import shell_complete

    root = parsed.find_root().command
    shell_complete(root, {}, "khipumaq", "_KHIPUMAQ_COMPLETE", f"{shell}_source")


def _completer(names: _Names) -> _Completer:
    def complete(_: click.Context, __: click.Parameter, start: str) -> list[str]:
        from khipumaq.app.stores import open_stores

        # A shell takes the names from standard output, and leaves standard error on the terminal.
        opening = open_stores(context(sys.stderr), alone=True)
        with suppress(KhipumaqError, OSError), opening as stores:
            store = stores.own
            # A shell would put any other character into the command line unquoted.
            plain = (name for name in names(store, start) if re.fullmatch(r"\w[\w./@+-]*", name))
            return [name for name in dict.fromkeys(plain) if name.startswith(start)]
        return []

    return complete


def of_origins(field: str) -> _Completer:
    return _completer(lambda store, _: (getattr(origin, field) for origin in store.origins()))


@_completer
def session_ids(store: "Readable", start: str) -> Iterable[str]:
    from khipumaq.store.protocol import EVERYTHING

    return (each.session_id for each, _ in store.sessions(EVERYTHING, _SESSIONS, prefix=start))


def _name_option(flag: str, field: str, said: str) -> Callable[[Command], Command]:
    completer = of_origins(field)
    return click.option(flag, metavar=field.upper(), help=said, shell_complete=completer)


def _first_scope(ctx: click.Context, _: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Fill in both of the fields that `Criteria` has for scopes."""
    ctx.params["other_scopes"] = given[1:]
    return given[0] if given else None


def criteria_options(command: Command) -> Command:
    options = (
        click.option(
            "--scope",
            metavar="PROJECT",
            multiple=True,
            callback=_first_scope,
            shell_complete=of_origins("project"),
            help="Only this project: a name, . for the current one, or all. May be repeated.",
        ),
        click.option(
            "--since",
            metavar="WHEN",
            help="From a local date or time, monday, 'last week', or an age such as 7d.",
        ),
        click.option(
            "--until", metavar="WHEN", help="Up to then. A day, week or month is included."
        ),
        _name_option("--host", "host", "Only sessions from this machine."),
        _name_option("--client", "client", "Only this client, such as claude-code or codex."),
        _name_option("--person", "person", "Only this person's sessions."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def filters(default_limit: int) -> Callable[[Command], Command]:
    """Add the options that filter and page a query."""
    limit = click.option(
        "--limit", default=default_limit, show_default=True, help="How many to list, up to 10,000."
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
    help="Weigh content, tool, path, error or code, from 0 to 100: error=2. May be repeated.",
)
