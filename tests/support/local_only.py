"""Lets a test read what is local-only from outside its folder."""

from khipumaq.cli.main import main

OPTION = "--include-local-only"


def takes_option(name):
    command = main.get_command(None, name)
    return any(OPTION in parameter.opts for parameter in command.params)


def including_local_only(machine):
    """From now on, the machine's `run` gives the option to every command that takes it."""
    run = machine.run

    def run_with_option(name, *args, **options):
        return run(name, *[OPTION] * takes_option(name), *args, **options)

    machine.run = run_with_option
    return machine
