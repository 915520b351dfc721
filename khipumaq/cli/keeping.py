"""The commands that forget, copy and verify the record."""

import click

COMMANDS: tuple[click.Command, ...] = ()
