"""A scratch home, and the real command run in it."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import zstandard
from click.testing import CliRunner

from khipumaq.cli.main import main
from khipumaq.store import archive
from khipumaq.store.sqlite import open_store

COMMAND = [sys.executable, "-m", "khipumaq"]


class Home:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.store = self.path / ".local/share/khipumaq/store.db"
        self.variables = {"HOME": str(self.path)}

    @property
    def env(self):
        return {**os.environ, **self.variables}

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return path

    def save(self, *transcripts):
        """Write each where its client would. Returns the first one's path."""
        paths = [self.write(transcript.name, transcript) for transcript in transcripts]
        return paths[0]

    def configure(self, text):
        return self.write(".config/khipumaq/db-config.ini", text)

    def run(self, *args, code=0, **options):
        """In this process, which is faster than `start`."""
        result = CliRunner().invoke(
            main, list(map(str, args)), env=self.variables, catch_exceptions=False, **options
        )
        assert code in (None, result.exit_code), result.output
        return result

    def start(self, *args, **options):
        # A question reads the current folder, which must not be this project's checkout.
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.path} | options
        return subprocess.Popen([*COMMAND, *map(str, args)], env=self.env, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def sweep(self, *args):
        return self.json("sweep", *args)

    def search(self, query, *options):
        return json.loads(self.run("search", "--json", *options, "--", query).stdout)

    def dump(self):
        return [json.loads(line) for line in self.run("dump", "--full").stdout.splitlines()]

    def swept(self, *transcripts):
        """The episodes after saving and sweeping, which must report no problem."""
        for transcript in transcripts:
            transcript.save(self)
        assert self.sweep()["problems"] == []
        return self.dump()

    def archived(self):
        """The lines of each chain."""
        with open_store(self.store) as store:
            return [b"".join(archive.chunks_of(store, chain)) for chain in store.chains()]

    def everything_stored(self):
        """Every byte that khipumaq wrote, and all that its compressed records hold."""
        opencodes = self.path / ".local/share/opencode"
        paths = (self.path / ".local").rglob("*")
        files = [path for path in paths if path.is_file() and opencodes not in path.parents]
        with open_store(self.store) as store:
            states = [p.state for name in self._chain_names() for p in store.positions(name)]
            headers = repr(store.chains()).encode()
        answers = (
            self.run("dump", "--full").stdout_bytes + self.run("sessions", "--json").stdout_bytes
        )
        return b"\n".join(
            [*map(Path.read_bytes, files), *self.archived(), *states, headers, answers]
        )

    def has_trace_of(self, word):
        """In any file of khipumaq's, also inside whatever compressed frame is left in one."""
        folders = (self.path / ".local" / name for name in ("share/khipumaq", "state"))
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        data = [path.read_bytes() for path in files]
        # In the file, a large one is in pieces.
        for table in ("bodies", "cards", "chains", "positions", "sessions"):
            data += (body for (body,) in self.sql(f"SELECT body FROM {table}"))
        data += [plain for each in data for plain in _frames_in(each)]
        data += self.archived()
        # The index keeps a term without the start that it shares with the one before.
        return any(word[3:].encode() in each for each in data)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.store)) as db, db:
            return db.execute(statement, values).fetchall()

    def _chain_names(self):
        rows = self.sql("SELECT DISTINCT name FROM positions") if self.store.exists() else []
        return [name for (name,) in rows]

    def assert_sound(self):
        """`check` finds nothing, and `reindex` changes nothing."""
        self.run("check", "--local")
        before = by_key(self.dump())
        self.run("reindex")
        assert by_key(self.dump()) == before


def _frames_in(data):
    for found in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        with suppress(zstandard.ZstdError):
            frame = zstandard.ZstdDecompressor().decompressobj()
            yield frame.decompress(data[found.start() : found.start() + 2**20])


def by_key(episodes):
    return {episode["key"]: episode for episode in episodes}


def said(episodes):
    return [(episode["user_message"], episode["response"]) for episode in episodes]


def append(path, content):
    with path.open("ab") as file:
        file.write(bytes(content))
