"""The `khipumaq` command. Exit codes: 0 for success, 1 for a failure, 2 for wrong usage."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from khipumaq import __version__
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.text import printable

# Each module's commands, in the order of the help. Only the one that runs is loaded.
_MODULES = {
    "install": "install join doctor uninstall hook codex-hook serve",
    "search": "search",
    "brief": "brief",
    "reading": "recall show describe dump audit",
    "insight": "sessions seen-error predict topology embed",
    "notes": "about remember notes claim claims done export pr-comment",
    "restore": "restore",
    "forget": "redact forget",
    "snapshot": "snapshot",
    "check": "check",
    "ingest": "sweep ingest reindex",
    "fleet": "fleet",
    "options": "completion",
    "web": "web demo",
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names.split()}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KhipumaqError as error:
            kind = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise kind(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException(
                "Out of memory. What was stored is safe. Free some, or raise the process's limit,"
                " then run the command again."
            ) from None
        except BrokenPipeError:
            # The reader has seen enough, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            advice = "Check permissions and free space, then run the command again."
            raise click.ClickException(printable(f"{where}{error.strerror}. {advice}")) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # All of them for a name that is mistyped, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            module = import_module(f"khipumaq.cli.{COMMANDS[name]}")
            self.add_command(getattr(module, name.replace("-", "_")), name)
        return self.commands.get(cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="khipumaq")
def main() -> None:
    """Keep every session of your coding agents, and search them.

    Start with `khipumaq install`, or with `khipumaq demo` if you have no transcripts.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
