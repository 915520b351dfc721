"""Completion in a shell: of commands and options, and of the names in the local store."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from khipumaq.cli.caller import context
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

    For bash, put this in ~/.bashrc: eval "$(khipumaq completion bash)"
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
