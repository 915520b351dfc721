"""The `khipumaq` command. Exit codes: 0 for success, 1 for a failure, 2 for wrong usage."""

import io
import os
import sys
from typing import Any

import click

from khipumaq import __version__
from khipumaq.cli import asking, fleet, insight, keeping, knowing, reading, resuming, wiring
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.text import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KhipumaqError as error:
            kind = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise kind(printable(str(error))) from None
        except BrokenPipeError:
            # The reader has seen enough, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            advice = "Check permissions and free space, then run the command again."
            raise click.ClickException(printable(f"{where}{error.strerror}. {advice}")) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="khipumaq")
def main() -> None:
    """Keep every Claude Code and Codex session, and search them.

    Start with `khipumaq install`, or with `khipumaq demo` if you have no transcripts.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


@main.result_callback()
def _after_command(_: object) -> None:
    if click.get_current_context().invoked_subcommand == "sweep":
        wiring.after_sweep()


@click.command()
@click.argument("query", nargs=-1)
def demo(query: tuple[str, ...]) -> None:
    """Try it on invented sessions, in a store that is thrown away."""
    from khipumaq.cli.tour import tour

    tour(" ".join(query))


for command in (
    *(wiring.install, wiring.doctor, wiring.uninstall, wiring.hook, wiring.codex_hook),
    *(reading.sweep, asking.search, asking.recall, asking.show, *insight.COMMANDS),
    *(asking.describe, asking.dump, *knowing.COMMANDS, *resuming.COMMANDS, *keeping.COMMANDS),
    *(reading.ingest, reading.reindex, fleet.fleet, demo),
):
    main.add_command(command)
