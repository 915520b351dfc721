"""The command that brings a session back."""

import click

COMMANDS: tuple[click.Command, ...] = ()
