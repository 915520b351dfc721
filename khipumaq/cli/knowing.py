"""The server."""

import os

import click


@click.command()
def serve() -> None:
    """Give an agent search, recall and describe over MCP (stdio)."""
    from khipumaq.server.tools import serve

    serve(os.environ)


COMMANDS = (serve,)
