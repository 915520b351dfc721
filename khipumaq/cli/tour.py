"""`khipumaq demo --text`: the real sweep and search, on a home that is thrown away."""

import shlex
import tempfile
from pathlib import Path

from click import style

from khipumaq import times
from khipumaq.cli import render
from khipumaq.cli.output import print_lines
from khipumaq.config import load_settings
from khipumaq.demo import samples
from khipumaq.ingest.job import Job, Progress
from khipumaq.ingest.machine import Machine
from khipumaq.ingest.sweep import sweep
from khipumaq.search import Criteria, Memory
from khipumaq.text import printable


def tour(query: str) -> None:
    with tempfile.TemporaryDirectory(prefix="khipumaq-demo-") as home:
        samples.write_sessions(Path(home), times.now())
        settings = load_settings({"HOME": home})
        memory = Memory(settings.places)
        _step("These sessions are invented, and their store is thrown away at the end.", "sweep")
        report = sweep(Job(settings, Machine("demo", "0" * 32)), Progress())
        print_lines(render.report(report.as_json(), dry_run=False))
        _step("Claude Code and Codex land in one store.", "sessions")
        print_lines(render.sessions(memory.sessions(Criteria())))
        for point, words in [("Your query.", query)] if query else samples.QUESTIONS:
            _step(point, f"search {shlex.quote(words)} --limit 2")
            found = memory.search(words, Criteria(), limit=2, highlights=True)
            print_lines(render.hits(found))
        if found["hits"]:
            key = found["hits"][0]["key"]
            _step("A hit's key gives the whole episode.", f"recall {key[:8]}")
            print_lines(render.recalled(memory.recall(key)))
    print_lines(["", "Run `khipumaq install` to do this with your own sessions."])


def _step(point: str, command: str) -> None:
    print_lines(
        ["", style(f"# {point}", dim=True), style(f"$ khipumaq {printable(command)}", bold=True)]
    )
