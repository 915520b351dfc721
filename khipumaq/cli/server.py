"""The command that runs the MCP server."""

import os

import click


@click.command()
@click.option("--coordinate", is_flag=True, help="Also let the agent remember and claim.")
def serve(coordinate: bool) -> None:
    """Give an agent the store's tools over MCP (stdio)."""
    from khipumaq.server.serving import serve

    serve(os.environ, coordinate)
