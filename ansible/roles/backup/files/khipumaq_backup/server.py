"""The database: dumping it, loading a dump, and a server for the drill."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from khipumaq_backup.host import STATE, BackupError, run, wait_until

MANIFEST = "khipumaq-counts.json"
TOOL, DRILL = "khipumaq-backup-tool", "khipumaq-backup-drill"
# As docker-compose.yml has it.
INNER_ENDPOINT = "tcp://127.0.0.1:8530"
# Schema 1 has a collection for episodes. Since then they lie among a person's other records.
OLD_EPISODES = "kq_episodes"
EPISODE_KEY = re.compile(rb'"_key": ?"episode-')


class Server:
    """A database, reached over HTTP and by the programs in ArangoDB's image."""

    def __init__(
        self, record: dict[str, Any], password: str, endpoint: str = INNER_ENDPOINT
    ) -> None:
        self.record, self.password, self._endpoint = record, password, endpoint
        self.database = record["database"]
        context = ssl.create_default_context(cafile=record["ca_file"] or None)
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )

    def ask(
        self, path: str, body: object = None, database: str | None = None, method: str | None = None
    ) -> Any:
        url = f"{self.record['url']}/_db/{database or self.database}/_api/{path}"
        login = base64.b64encode(f"{self.record['user']}:{self.password}".encode()).decode()
        data = json.dumps(body).encode() if body else None
        headers = {"Authorization": f"Basic {login}"}
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            with self._http.open(request, timeout=120) as answer:
                return json.load(answer)
        except (OSError, HTTPException) as error:
            raise BackupError(f"{url} did not answer: {error}") from None

    def answers(self) -> bool:
        with suppress(BackupError):
            return bool(self.ask("version", database="_system"))
        return False

    def exists(self) -> bool:
        return self.database in self.ask("database", database="_system")["result"]

    def replace_with_closed(self) -> None:
        """Leaves an empty database that only administrators can enter.

        Whoever may enter can read each collection that is not closed to them by name, as those that
        a restore makes are not. Dropping the database ends its grants, but not those on `*`.
        """
        # A restore that was killed may have left its arangorestore running.
        remove_container(TOOL)
        if self.exists():
            self.ask(f"database/{self.database}", database="_system", method="DELETE")
        self.ask("database", {"name": self.database}, "_system")
        for user in self.ask("user", database="_system")["result"]:
            grants = f"user/{quote(user['user'], safe='')}/database"
            here, system = (
                self.ask(f"{grants}/{name}", database="_system")["result"]
                for name in (self.database, "_system")
            )
            if here != "none" and system != "rw":
                self.ask(f"{grants}/{self.database}", {"grant": "none"}, "_system", "PUT")

    def counts(self) -> dict[str, int]:
        names = [each["name"] for each in self.ask("collection")["result"]]
        return {
            name: self.ask(f"collection/{name}/count")["count"]
            for name in names
            if not name.startswith("_")
        }

    def tool(self, program: str, folder: Path, *options: str) -> None:
        container, url = self.record["container"], urlsplit(self.record["url"])
        remote = f"{'ssl' if url.scheme == 'https' else 'tcp'}://{url.netloc}"
        command = [
            *("docker", "run", "--rm", f"--name={TOOL}", "--env=ARANGO_PASSWORD"),
            f"--network={f'container:{container}' if container else 'host'}",
            *(f"--volume={folder.parent}:/dumps", f"--entrypoint={program}", self.record["image"]),
            f"--server.endpoint={self._endpoint if container else remote}",
            f"--server.username={self.record['user'].replace('@', '@@')}",
            "--server.password=@ARANGO_PASSWORD@",
            f"--server.database={self.database}",
            # The analyzer is in one.
            "--include-system-collections=true",
            f"--{'output' if program == 'arangodump' else 'input'}-directory=/dumps/{folder.name}",
            *options,
        ]
        remove_container(TOOL)
        try:
            run(command, program, {"ARANGO_PASSWORD": self.password})
        finally:
            remove_container(TOOL)

    def dump(self, folder: Path) -> dict[str, int]:
        """Writes a dump that is whole, and returns how many records each collection has in it."""
        folder.parent.mkdir(exist_ok=True)
        before = self.counts()
        # restic finds nothing to share between compressed dumps.
        self.tool("arangodump", folder, "--compress-output=false")
        after, dumped = self.counts(), count_dump(folder)
        for name in before.keys() & after.keys():
            live = min(before[name], after[name])
            # Machines go on writing meanwhile, and replace some records.
            if dumped.get(name, -1) < live - live // 100:
                raise BackupError(
                    f"The dump is partial: it has {dumped.get(name, 'none')} of the {live}"
                    f" records in {name}. Check the disk space in {STATE}."
                )
        (folder / MANIFEST).write_text(json.dumps(dumped))
        return dumped

    def load(self, folder: Path, expected: dict[str, int]) -> list[str]:
        self.tool("arangorestore", folder, "--create-database=true")
        found = self.counts()
        return [name for name, count in expected.items() if found.get(name) != count]


def count_dump(folder: Path) -> dict[str, int]:
    return {name: sum(1 for _ in _records(files)) for name, files in _data_files(folder).items()}


def count_episodes(folder: Path) -> dict[str, int]:
    """Counts them in each of a dump's collections that has any."""
    counts = {
        name: sum(1 for line in _records(files) if name == OLD_EPISODES or EPISODE_KEY.search(line))
        for name, files in _data_files(folder).items()
        if name.startswith("kq_")
    }
    return {name: count for name, count in counts.items() if count}


def _data_files(folder: Path) -> dict[str, list[Path]]:
    files = {}
    for structure in folder.glob("*.structure.json"):
        name = json.loads(structure.read_text())["parameters"]["name"]
        if not name.startswith("_"):
            # A data file's name ends in this hash. A structure's does not, if it is a cluster's.
            mark = f"_{hashlib.md5(name.encode()).hexdigest()}"
            stem = structure.name.replace(".structure.json", "").replace(mark, "")
            files[name] = list(folder.glob(f"{stem}{mark}.*data.json"))
    return files


def _records(files: list[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as lines:
            yield from (line for line in lines if line.strip())


@contextmanager
def throwaway_server(record: dict[str, Any], memory: str) -> Iterator[Server]:
    password = secrets.token_hex(20)
    command = [
        *("docker", "run", "--detach", f"--name={DRILL}", "--publish=127.0.0.1::8529"),
        *("--env=ARANGO_ROOT_PASSWORD", f"--env=ARANGODB_OVERRIDE_DETECTED_TOTAL_MEMORY={memory}"),
        # If memory runs out, it must be this one that is killed and not the fleet's.
        *("--oom-score-adj=1000", record["image"], "arangod", "--server.telemetrics-api=false"),
    ]

    def is_up() -> bool:
        if not run(["docker", "ps", "--quiet", f"--filter=name={DRILL}"], "docker ps"):
            said = subprocess.run(["docker", "logs", "--tail=3", DRILL], capture_output=True)
            raise BackupError(f"The drill's server ended: {(said.stdout + said.stderr).decode()}")
        return server.answers()

    remove_container(DRILL)
    try:
        run(command, "Starting the drill's server", {"ARANGO_ROOT_PASSWORD": password})
        address = run(["docker", "port", DRILL, "8529"], "docker port").split()[0]
        own = {"url": f"http://{address}", "user": "root", "container": DRILL}
        server = Server({**record, **own}, password, "tcp://127.0.0.1:8529")
        wait_until(is_up, "The drill's server did not start.")
        yield server
    finally:
        remove_container(DRILL)


def remove_container(name: str) -> None:
    subprocess.run(["docker", "rm", "--force", "--volumes", name], capture_output=True)
