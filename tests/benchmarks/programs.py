"""khipumaq and agentsview as the speed benchmarks run them: each in a scratch HOME of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

_CLOSED_PORT = "http://127.0.0.1:9"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of the largest single process, children included.
    megabytes: float


class Program:
    def __init__(self, command, home, corpus=None, **variables):
        self.command, self.home, self.folder, self._corpus = command, home, home, corpus
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **variables}
        self.empty()

    def empty(self):
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        if self._corpus:
            # The programs keep their own files in `.local`.
            folders = {*self._corpus.glob(".*"), *self._corpus.glob(".local/share/*")}
            for folder in folders - {self._corpus / ".local"}:
                link = self.home / folder.relative_to(self._corpus)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(folder)

    def start(self, *words, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        return subprocess.Popen([*self.command, *words], env=self.env, cwd=self.folder, **options)

    def cost(self, *words, exit_code=0):
        began = time.perf_counter()
        process = self.start(*words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if os.waitstatus_to_exitcode(status) != exit_code:
            sys.exit(f"{self.command[-1]} {words} failed")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)

    def json(self, *words):
        return json.loads(self.start(*words, "--json").communicate()[0])

    def megabytes_on_disk(self, pattern):
        return sum(file.stat().st_size for file in self.home.glob(pattern) if file.is_file()) / 1e6


def khipumaq(home, corpus=None):
    return Program([sys.executable, "-m", "khipumaq"], home, corpus, KHIPUMAQ_EPHEMERAL="no")


def agentsview(binary, home, corpus):
    return Program(
        [binary],
        home,
        corpus,
        AGENTSVIEW_NO_DAEMON="1",
        AGENTSVIEW_TELEMETRY_ENABLED="0",
        AGENTSVIEW_DISABLE_UPDATE_CHECK="1",
        HTTP_PROXY=_CLOSED_PORT,
        HTTPS_PROXY=_CLOSED_PORT,
        NO_PROXY="127.0.0.1,localhost",
    )


def generate(corpus, megabytes):
    """Its manifest. A corpus that is there already is used as it is."""
    if not (corpus / "manifest.json").exists():
        # In a process of its own: a child's peak memory starts at that of its parent.
        generator = Path(__file__).with_name("gen_corpus.py")
        subprocess.run([sys.executable, generator, corpus, str(megabytes), "1"], check=True)
    return json.loads((corpus / "manifest.json").read_text())


def peak_megabytes(process):
    """Of one that is still running."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def timed(work, *arguments, **named):
    began = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - began
