"""The commands for the fleet store. They import what does the work only when they run."""

import click


@click.group()
def fleet() -> None:
    """Set up, check and look after the database that several machines share."""
