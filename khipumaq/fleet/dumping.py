"""Tries ArangoDB's own dump and restore programs on the database of a check."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from khipumaq.config import Database
from khipumaq.fleet.assumptions import Bench, NotRunError
from khipumaq.store.arango import ArangoStore, connect
from khipumaq.store.contract import UnmetError, expect
from khipumaq.store.contract.samples import archived, batch, clauses, episode, matched, put
from khipumaq.store.protocol import EVERYTHING, Match
from khipumaq.text import one_line

# The programs read it themselves, which keeps it off their command lines.
_PASSWORD = "ARANGO_PASSWORD"
# As docker-compose.yml has it.
_INNER_ENDPOINT = "tcp://127.0.0.1:8530"
_RUN_SECONDS = 300
_INDEX_SECONDS = 10


def dump_and_restore(bench: Bench, container: str | None) -> None:
    needed = ["docker"] if container else ["arangodump", "arangorestore"]
    if not all(map(shutil.which, needed)):
        raise NotRunError(
            f"it takes {' and '.join(needed)} on the PATH"
            + ("" if container else ", or --container with the server's Docker container")
        )
    put(bench.store, batch(episode("k", "red fox")), archived("chain", "s", "d1"))
    original = bench.admin.database
    copy = replace(original, name=f"{original.name}_restored")
    try:
        with _folder(original, container) as folder:
            _run(original, container, "arangodump", "--output-directory", folder)
            creating = ("--create-database", "true")
            _run(copy, container, "arangorestore", "--input-directory", folder, *creating)
        with connect(copy, bench.admin.timeouts) as connection:
            _expect_whole(ArangoStore(connection))
    finally:
        if bench.system.db.has_database(copy.name):
            bench.system.db.delete_database(copy.name)


def _expect_whole(restored: ArangoStore) -> None:
    match, deadline = Match(clauses("red fox")), time.monotonic() + _INDEX_SECONDS
    while not restored.count(match, EVERYTHING) and time.monotonic() < deadline:
        time.sleep(0.1)
    expect(matched(restored, match), ["k"])
    expect([chunk.data for chunk in restored.chunks("chain")], [b"d1"])


@contextmanager
def _folder(database: Database, container: str | None) -> Iterator[str]:
    if not container:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/dump"
        return
    folder = f"/tmp/{database.name}"
    try:
        yield folder
    finally:
        removal = ["docker", "exec", "--", container, "rm", "-rf", folder]
        subprocess.run(removal, capture_output=True, check=False)


def _run(database: Database, container: str | None, program: str, *options: str) -> None:
    endpoint = f"{'ssl' if database.tls else 'tcp'}://{database.address}"
    command = [
        *(["docker", "exec", "-e", _PASSWORD, "--", container] if container else []),
        *(program, "--server.endpoint", _INNER_ENDPOINT if container else endpoint),
        *("--server.username", database.user, "--server.password", f"@{_PASSWORD}@"),
        # The analyzer is in a system collection.
        *("--server.database", database.name, "--include-system-collections", "true", *options),
    ]
    try:
        ended = subprocess.run(
            command,
            env={**os.environ, _PASSWORD: database.passwords[0]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_RUN_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise UnmetError(f"{program} did not end within {_RUN_SECONDS} seconds") from None
    if ended.returncode:
        said = ended.stdout.decode(errors="replace").replace(database.passwords[0], "…")
        raise UnmetError(f"{program} exited with {ended.returncode}: {one_line(said[-300:], 300)}")
