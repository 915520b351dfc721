"""Answers a command that does not exist with the one that does what was meant."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import click

from khipumaq.text import printable_line

# For each command line and what it does, the words that people try in its place.
Guesses = Mapping[tuple[str, str], str]

_LIKENESS = 0.7


class GuessingGroup(click.Group):
    """A group that lists its commands in the order in which they were added."""

    guesses: ClassVar[Guesses] = {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if not (ctx.resilient_parsing or name.startswith("-") or self.get_command(ctx, name)):
            advice = self._advice(ctx, name.lower())
            ctx.fail("\n".join([f"No such command '{printable_line(name, 40)}'.", *advice]))
        return super().resolve_command(ctx, args)

    def _advice(self, ctx: click.Context, word: str) -> list[str]:
        meant = self._meanings(ctx)
        lines = [line for each in _nearest(word, meant) for line in meant[each]]
        if not lines:
            return self.last_resort()
        width = max(len(line) for line, _ in lines)
        rows = (f"  {line.ljust(width)}  {purpose}" for line, purpose in dict(lines).items())
        return ["Did you mean:", *rows]

    def _meanings(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Return by word the command lines that it may stand for, each with what it does."""
        meant: dict[str, list[tuple[str, str]]] = {}
        for (line, purpose), words in self.guesses.items():
            for word in words.split():
                meant.setdefault(word, []).append((f"khipumaq {line}", purpose))
        # Its own commands, then those of the group above, as for `fleet doctor`.
        level: click.Context | None = ctx
        while level and isinstance(group := level.command, GuessingGroup):
            start = f"khipumaq {level.info_name}" if level.parent else "khipumaq"
            for name, summary in group.summaries().items():
                meant.setdefault(name, [(f"{start} {name}", summary)])
            level = level.parent
        return meant

    def summaries(self) -> dict[str, str]:
        return {name: command.get_short_help_str(80) for name, command in self.commands.items()}

    def last_resort(self) -> list[str]:
        return [f"There are: {', '.join(self.commands)}."]


def _nearest(word: str, known: Iterable[str]) -> list[str]:
    """Return the word if it is known, else those that it begins, else the one most like it."""
    from difflib import get_close_matches

    known = list(known)
    if word in known:
        return [word]
    begun = [each for each in known if len(word) > 2 and each.startswith(word)]
    return begun[:3] or get_close_matches(word, known, 1, _LIKENESS)
