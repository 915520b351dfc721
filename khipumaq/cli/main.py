"""The `khipumaq` command. Exit codes: 0 for success, 1 for a failure, 2 for wrong usage."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from khipumaq import __version__
from khipumaq.cli.guessing import GuessingGroup
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.text import printable

# The help's sections. Each command has its module, which is loaded only when the command runs, and
# the first sentence of its docstring.
_SECTIONS = {
    "Every day": {
        "search": ("search", "Find passages in sessions, notes, rules and commits."),
        "recall": ("reading", "Show an episode, a step, or a session's outline."),
        "sessions": ("insight", "List the latest sessions, or those most like some others."),
        "show": ("reading", "Show a session turn by turn."),
        "about": ("notes", "Say what is known of a file, a topic or a command."),
        "seen-error": ("insight", "Find this error in past sessions, with what fixed it."),
        "restore": ("restore", "Write a session back for Claude Code or Codex to resume."),
        "brief": ("brief", "Print what an agent is told when it starts in this project."),
        "web": ("web", "Browse your sessions in a web page."),
    },
    "Setting up": {
        "install": ("install", "Set up your clients and a timer, so that sessions are stored."),
        "doctor": ("install", "Check that sessions are being stored, and suggest fixes."),
        "describe": ("reading", "Say what is stored, and the tokens used (JSON when piped)."),
        "demo": ("web", "Try it on an invented fleet, in a store that is thrown away."),
        "completion": ("options", "Print the script that makes a shell complete these commands."),
        "uninstall": ("install", "Take out the hooks, MCP entries and timer."),
    },
    "Looking after the store": {
        "sweep": ("ingest", "Read what is new in this machine's transcripts."),
        "redact": ("forget", "Replace TEXT wherever it is stored; - reads it in."),
        "forget": ("forget", "Remove a SESSION for good, or those of a project or person."),
        "snapshot": ("snapshot", "Copy all sessions to one file, or merge such a file in."),
        "check": ("check", "Verify the store, its archive, and the fleet's copy of both."),
    },
    "Notes and claims": {
        "remember": ("notes", "Keep a note for this project."),
        "notes": ("notes", "List this project's notes, the newest first."),
        "claim": ("notes", "Say that you are working on a topic or on paths."),
        "claims": ("notes", "List who is working on what, and who has overridden it."),
        "done": ("notes", "Release a claim, or all of yours and your agents' here."),
        "export": ("notes", "Write notes and claims to .khipumaq/decisions.md, to commit."),
    },
    "Several machines": {
        "join": ("install", "Join a fleet: check the login, install, and upload."),
        "fleet": ("fleet", "Set up and look after the database that machines share."),
    },
    "Analysis": {
        "predict": ("insight", "Rank what came next at similar points of other sessions."),
        "topology": ("insight", "Show clusters of sessions, and projects' bridges and gaps."),
        "audit": ("reading", "List how prompts begin, and records that no parser knows."),
    },
    "Plumbing": {
        "serve": ("install", "Give an agent the store's tools over MCP (stdio)."),
        "dump": ("reading", "Print every episode, one JSON object a line."),
        "ingest": ("ingest", "Read one transcript."),
        "reindex": ("ingest", "Rebuild episodes and the index from the archive."),
        "embed": ("insight", "Fetch semantic search's model, and make its missing vectors."),
        "pr-comment": ("notes", "Comment on a GitHub pull request that touches claimed work."),
    },
}
_LISTED = {name: row for section in _SECTIONS.values() for name, row in section.items()}
COMMANDS = {name: module for name, (module, _) in _LISTED.items()}
COMMANDS |= {"hook": "install", "codex-hook": "install"}

_GUESSES = {
    ("search WORDS", "Find passages in past sessions."): "find grep query ask lookup look",
    ("restore SESSION", "Write a session back, and say how to resume it."): (
        "resume continue reopen"
    ),
    ("sessions", "List the latest sessions."): "list ls history log recent last today standup",
    ("show SESSION", "Show a session turn by turn."): "view cat read open get transcript",
    ("seen-error", "Find an error in past sessions, with what fixed it."): "error errors fix",
    ("about PATH", "Say who changed a file, and why."): "why blame explain",
    ("web", "Open the page in a browser."): "ui gui open browse browser dashboard server",
    ("serve", "Give an agent the tools over MCP."): "mcp server",
    ("install", "Set up your clients and a timer."): "setup init start enable hooks configure",
    ("doctor", "Check that sessions are kept."): "status health diagnose debug logs config fix",
    ("describe", "Say what is stored, and the tokens used."): (
        "status stats statistics info usage cost tokens projects count size summary"
    ),
    ("uninstall", "Take out the hooks, MCP entries and timer."): "disable stop remove",
    ("snapshot export FILE", "Copy everything to one file."): "backup save archive",
    ("snapshot import FILE", "Merge such a file into this store."): "import load merge",
    ("sweep", "Read what is new, update the backup, and upload it in a fleet."): (
        "backup sync index scan refresh update import"
    ),
    ("install", "After installing a newer khipumaq, update the hooks and the timer."): (
        "update upgrade"
    ),
    ("forget SESSION", "Remove a session for good."): "delete remove rm purge erase prune clear",
    ("redact -", "Take a secret out, and keep its session."): "scrub secret secrets mask",
    ("check --repair", "Find damage in the store, and repair it."): "repair verify fsck recover",
    ("remember TEXT", "Keep a note for this project."): "note add save",
    ("done", "Release a claim."): "release unclaim",
    ("join FILE", "Join a fleet."): "login connect",
    ("fleet init", "Create the database that machines share."): "init",
    ("fleet status", "List a fleet's machines."): "status machines hosts team",
    ("fleet push", "Upload to the fleet now."): "push upload",
    ("fleet add-user NAME", "Give a machine a login."): "add-user invite",
    ("--help", "List every command."): "help commands",
    ("--version", "Show the version."): "version",
}


class _Commands(GuessingGroup):
    guesses = _GUESSES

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
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"khipumaq.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def summaries(self) -> dict[str, str]:
        return {name: summary for name, (_, summary) in _LISTED.items()}

    def last_resort(self) -> list[str]:
        return ["To search your sessions: khipumaq search WORDS"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _LISTED))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), row[1]) for name, row in section.items()])
        click.Command.format_options(self, ctx, formatter)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="khipumaq")
def main() -> None:
    """Keep every session of your coding agents, and search them.

    Start with `khipumaq install`, or with `khipumaq demo` if you have no transcripts.
    `khipumaq COMMAND --help` explains a command. An episode is one reply, with the prompt and tool
    calls before it.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
