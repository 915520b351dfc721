"""The commands that open the page, and the demo."""

import shlex
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import style

from khipumaq import times
from khipumaq.app import ingesting, queries, searching
from khipumaq.app.context import Context
from khipumaq.cli import reading, search
from khipumaq.cli.context import context, local_only_option
from khipumaq.cli.ingest import render_report
from khipumaq.cli.output import print_lines
from khipumaq.demo import stories
from khipumaq.search.filters import Criteria
from khipumaq.system.machine import Machine, has_screen
from khipumaq.text import printable

if TYPE_CHECKING:
    from khipumaq.web.browser import Browser
    from khipumaq.web.server import Site


def tour(query: str) -> None:
    with tempfile.TemporaryDirectory(prefix="khipumaq-demo-") as home:
        stories.write_sessions(Path(home), times.now())
        context = Context({"HOME": home}, as_machine=Machine("demo", "0" * 32))
        _step("These sessions are invented, and their store is thrown away at the end.", "sweep")
        print_lines(render_report(ingesting.sweep(context), dry_run=False))
        _step("Claude Code and Codex land in one store.", "sessions")
        print_lines(reading.sessions(queries.sessions(context, Criteria())))
        for point, words in [("Your query.", query)] if query else stories.QUESTIONS:
            _step(point, f"search {shlex.quote(words)} --limit 2")
            found = searching.search(context, words, Criteria(), limit=2, highlights=True)
            print_lines(search.hits(found))
        if found.hits:
            key = found.hits[0].key
            _step("A hit's key gives the whole episode.", f"recall {key[:8]}")
            print_lines(reading.recalled(queries.recall(context, key)))
    print_lines(["", "Run `khipumaq install` to do this with your own sessions."])


def _step(point: str, command: str) -> None:
    print_lines(
        ["", style(f"# {point}", dim=True), style(f"$ khipumaq {printable(command)}", bold=True)]
    )


def _page_options(command: Callable[..., None]) -> Callable[..., None]:
    port = click.option(
        "--port", type=click.IntRange(0, 65535), help="By default 5447 if it is free. 0 takes any."
    )
    no_open = click.option("--no-open", is_flag=True, help="Only print the address.")
    return port(no_open(command))


@click.command()
@_page_options
@local_only_option
def web(port: int | None, no_open: bool) -> None:
    """Browse your sessions in a web page."""
    from khipumaq.web.browser import Browser
    from khipumaq.web.server import listening

    here = context()
    # Settings that cannot be used are reported here, and not in every view.
    _ = here.settings
    # From the root folder, since the page is of no one project and reads no repository.
    browser = Browser(replace(here, caller=replace(here.caller, project_folder=Path("/"))))
    with _until_stopped(), listening(port) as site:
        # Whoever reads the address can read the page, so it shows what this command may print.
        _serve(site, browser, "Your record", no_open)


@click.command()
@click.argument("query", nargs=-1)
@_page_options
@click.option("--text", is_flag=True, help="Show a few searches here, and no page.")
def demo(query: tuple[str, ...], port: int | None, no_open: bool, text: bool) -> None:
    """Try it on an invented fleet, in a store that is thrown away."""
    if text:
        tour(" ".join(query))
        return
    click.echo("Inventing a year of sessions…", err=True)
    from khipumaq.web.demo import set_up_demo
    from khipumaq.web.server import listening

    with (
        _until_stopped(),
        listening(port) as site,
        tempfile.TemporaryDirectory(prefix="khipumaq-demo-") as folder,
    ):
        _serve(site, set_up_demo(Path(folder)), "An invented fleet", no_open, " ".join(query))


def _serve(site: "Site", browser: "Browser", what: str, no_open: bool, query: str = "") -> None:
    click.echo(f"{what} is at {site.url(query)}")
    click.echo("Whoever has this address on this machine can read it. Ctrl-C stops.", err=True)
    if has_screen() and not no_open:
        import webbrowser

        url = site.url(query, once=True)
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    site.serve(browser)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Treat a closed terminal or a `kill` like Ctrl-C, so that the demo's folder is removed too."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
