"""The commands that open the page."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from khipumaq.cli.caller import context, local_only_option

if TYPE_CHECKING:
    from khipumaq.browsing.browser import Browser
    from khipumaq.web.serving import Site

# With none of these, `webbrowser` would start a text browser in this very terminal.
_SIGNS_OF_A_SCREEN = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME")


def _page_options(command: Callable[..., None]) -> Callable[..., None]:
    port = click.option("--port", type=click.IntRange(0, 65535), help="0 takes any that is free.")
    no_open = click.option("--no-open", is_flag=True, help="Only print the address.")
    return port(no_open(command))


@click.command()
@_page_options
@local_only_option
def web(port: int | None, no_open: bool) -> None:
    """Walk through the record in a browser."""
    from khipumaq.browsing.browser import Browser
    from khipumaq.web.serving import listening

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
        from khipumaq.cli.tour import tour

        tour(" ".join(query))
        return
    click.echo("Inventing a year of sessions…", err=True)
    from khipumaq.demo.running import set_up_demo
    from khipumaq.web.serving import listening

    with (
        _until_stopped(),
        listening(port) as site,
        tempfile.TemporaryDirectory(prefix="khipumaq-demo-") as folder,
    ):
        _serve(site, set_up_demo(Path(folder)), "An invented fleet", no_open, " ".join(query))


def _serve(site: "Site", browser: "Browser", what: str, no_open: bool, query: str = "") -> None:
    click.echo(f"{what} is at {site.url(query)}")
    click.echo("Whoever has this address on this machine can read it. Ctrl-C stops.", err=True)
    has_screen = sys.platform != "linux" or any(map(os.environ.get, _SIGNS_OF_A_SCREEN))
    if has_screen and not no_open:
        import webbrowser

        url = site.url(query, once=True)
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    site.serve(browser)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """A closed terminal or a `kill` ends it as Ctrl-C does, so that the demo's folder goes too."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
