"""A session's outline, as lines for a person."""

from collections.abc import Iterator

from click import style

from khipumaq.cli.output import folded, label, width
from khipumaq.search.deeds import Deed
from khipumaq.search.gist import run_on
from khipumaq.search.lookup import short_key
from khipumaq.search.outline import Outline
from khipumaq.search.parts import position
from khipumaq.search.results import Said
from khipumaq.text import counted
from khipumaq.times import local_time

_MARGIN = " " * 10


def outline(answer: Outline) -> Iterator[str]:
    session = answer.session
    yield style(f"{local_time(session.started)} to {local_time(session.ended)}", dim=True)
    for turn in answer.turns:
        yield ""
        if turn.prompt:
            yield from words(session.person, turn.prompt, colour="green")
        if turn.reply:
            yield from words("assistant", turn.reply)
    groups: dict[str, list[tuple[Deed, str]]] = {
        "Files changed": [(f, f"{f.path}  ({counted(f.edits, 'edit')})") for f in answer.files],
        "Commits": [(each, f"{each.hash or ''} {each.subject}") for each in answer.commits],
        "To-dos left open": [(todo, f"[{todo.status}] {todo.text}") for todo in answer.todos],
    }
    for heading, rows in groups.items():
        if rows:
            yield "\n" + style(heading, bold=True)
        for deed, text in rows:
            key = label(short_key(deed.key, deed.step)).ljust(11)
            yield f"{style(key, fg='yellow')}  {label(text, 1000)}"
    if answer.part and answer.parts:
        yield "\n" + style(position(answer.part, answer.parts, "--part="), dim=True)


def words(speaker: str, said: Said, colour: str = "blue") -> Iterator[str]:
    """Yield the gist of a prompt or a reply, behind its key and its speaker."""
    name = f"{label(speaker, 40)}:"
    first, *rest = folded(f"{name} {label(run_on(said.text), 2000)}", width() - len(_MARGIN))
    key = label(short_key(said.key), fg="yellow")
    yield f"{key}  {first.replace(name, style(name, fg=colour, bold=True), 1)}"
    yield from (_MARGIN + row for row in rest)
