"""`khipumaq demo --text`: the real sweep and search, on a home that is thrown away."""

import shlex
import tempfile
from pathlib import Path

from click import style

from khipumaq import times
from khipumaq.app import ingesting, queries
from khipumaq.app.context import Context
from khipumaq.cli import render
from khipumaq.cli.output import print_lines
from khipumaq.demo import samples
from khipumaq.ingest.machine import Machine
from khipumaq.search.filters import Criteria
from khipumaq.text import printable


def tour(query: str) -> None:
    with tempfile.TemporaryDirectory(prefix="khipumaq-demo-") as home:
        samples.write_sessions(Path(home), times.now())
        context = Context({"HOME": home}, as_machine=Machine("demo", "0" * 32))
        _step("These sessions are invented, and their store is thrown away at the end.", "sweep")
        print_lines(render.report(ingesting.sweep(context), dry_run=False))
        _step("Claude Code and Codex land in one store.", "sessions")
        print_lines(render.sessions(queries.sessions(context, Criteria())))
        for point, words in [("Your query.", query)] if query else samples.QUESTIONS:
            _step(point, f"search {shlex.quote(words)} --limit 2")
            found = queries.search(context, words, Criteria(), limit=2, highlights=True)
            print_lines(render.hits(found))
        if found.hits:
            key = found.hits[0].key
            _step("A hit's key gives the whole episode.", f"recall {key[:8]}")
            print_lines(render.recalled(queries.recall(context, key)))
    print_lines(["", "Run `khipumaq install` to do this with your own sessions."])


def _step(point: str, command: str) -> None:
    print_lines(
        ["", style(f"# {point}", dim=True), style(f"$ khipumaq {printable(command)}", bold=True)]
    )
