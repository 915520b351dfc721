"""Machines on which a line from the manual is typed into a real terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.docs.example_home import LEAKED
from tests.support.workstation import PATIENCE, Workstation

_NAMING = Path(__file__).parents[1] / "release/site"
_PROGRAMS = ("base64", "git", "mkdir", "openssl", "rm", "tr")
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|\r")
# What the reader types when the output ends like this.
_ANSWERS = {"[y/N] ": "y\n", "Text to redact: ": f"{LEAKED}\n", "Ctrl-C stops.\n": "\x03"}
# Run by `python -c` to make the terminal the shell's own, so that /dev/tty and Ctrl-C work.
# A test run that a script starts with `&` ignores SIGINT, and would pass that on.
_LOG_IN = (
    "import os, signal, sys; os.login_tty(0); signal.signal(signal.SIGINT, signal.SIG_DFL);"
    " os.execv(sys.argv[1], sys.argv[1:])"
)


class Laptop(Workstation):
    """A scratch home with `khipumaq` on its PATH. Its processes all take `host` for their name."""

    def __init__(self, path, host):
        super().__init__(path, "ada")
        self.folder = self.path
        for program in _PROGRAMS:
            (self.bin / program).symlink_to(shutil.which(program))
        self.script("khipumaq", f'exec {sys.executable} -m khipumaq "$@"')
        self.with_systemd()
        self.variables |= {"PYTHONPATH": str(_NAMING), "TEST_HOST": host}
        self.variables |= {"COLUMNS": "88", "TERM": "dumb"}

    def type(self, line):
        """Run a line in bash. Returns its exit code and what the terminal then shows."""
        ours, theirs = pty.openpty()
        command = [sys.executable, "-Sc", _LOG_IN, shutil.which("bash"), "-eo", "pipefail", "-c"]
        with subprocess.Popen(
            [*command, line], stdin=theirs, cwd=self.folder, env=self.env
        ) as shell:
            os.close(theirs)
            try:
                shown = _converse(ours)
                # Closing the terminal would hang up on a program that is still ending.
                shell.wait(PATIENCE)
            finally:
                os.close(ours)
        return shell.returncode, shown.replace(str(self.path), "/home/ada")


def _converse(terminal):
    data, shown = b"", ""
    # Linux reports the other side's end as an error.
    with suppress(OSError):
        while True:
            assert select.select([terminal], [], [], PATIENCE)[0], f"It hangs after: {shown}"
            if not (more := os.read(terminal, 2**16)):
                break
            data += more
            shown = _COLOURS.sub("", data.decode(errors="replace"))
            for ending, answer in _ANSWERS.items():
                if shown.endswith(ending):
                    os.write(terminal, answer.encode())
    return shown
