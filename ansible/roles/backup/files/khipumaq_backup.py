#!/usr/bin/python3
"""Backs up, verifies and restores khipumaq's database. Installed by khipumaq's playbook."""

import argparse
import base64
import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

SERVER_FILE = Path("/etc/khipumaq/server.json")
CONFIG = Path("/etc/khipumaq/backup")
STATE = Path("/var/lib/khipumaq-backup")
KHIPUMAQ = "/opt/khipumaq/bin/khipumaq"
DUMP = STATE / "dump"
MANIFEST = "khipumaq-counts.json"
EPISODES, SCHEMA = "kq_episodes", "kq_schema"
TOOL, DRILL = "khipumaq-backup-tool", "khipumaq-backup-drill"
# As docker-compose.yml has it.
INNER_ENDPOINT = "tcp://127.0.0.1:8530"
START_SECONDS = 600
# For reading: a host that died while it pruned has left a lock that would stop a recovery.
NO_LOCK = "--no-lock"


class BackupError(Exception):
    pass


EXPECTED = (BackupError, OSError, HTTPException)


def run(command, what, environment=None):
    """Returns what the command printed. Secrets go in `environment`, never in `command`."""
    ended = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if ended.returncode:
        said = " ".join((ended.stderr.strip() or ended.stdout).split())
        raise BackupError(f"{what} failed: {said[-600:]}")
    return ended.stdout


def remove_container(name):
    subprocess.run(["docker", "rm", "--force", "--volumes", name], capture_output=True)


def wait_until(condition, failure):
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BackupError(failure)
        time.sleep(0.5)


class Server:
    """A database, reached over HTTP and by the programs in ArangoDB's image."""

    def __init__(self, record, password, endpoint=INNER_ENDPOINT):
        self.record, self.password, self._endpoint = record, password, endpoint
        self.database = record["database"]
        context = ssl.create_default_context(cafile=record["ca_file"] or None)
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )

    def ask(self, path, body=None, database=None):
        url = f"{self.record['url']}/_db/{database or self.database}/_api/{path}"
        login = base64.b64encode(f"{self.record['user']}:{self.password}".encode()).decode()
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(url, data, {"Authorization": f"Basic {login}"})
        try:
            with self._http.open(request, timeout=120) as answer:
                return json.load(answer)
        except (OSError, HTTPException) as error:
            raise BackupError(f"{url} did not answer: {error}") from None

    def answers(self):
        with suppress(BackupError):
            return bool(self.ask("version", database="_system"))
        return False

    def exists(self):
        return self.database in self.ask("database", database="_system")["result"]

    def counts(self):
        names = [each["name"] for each in self.ask("collection")["result"]]
        return {
            name: self.ask(f"collection/{name}/count")["count"]
            for name in names
            if not name.startswith("_")
        }

    def tool(self, program, folder, *options):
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

    def dump(self, folder):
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

    def load(self, folder, expected):
        self.tool("arangorestore", folder, "--create-database=true")
        found = self.counts()
        return [name for name, count in expected.items() if found.get(name) != count]


def count_dump(folder):
    counts = {}
    for structure in folder.glob("*.structure.json"):
        name = json.loads(structure.read_text())["parameters"]["name"]
        if not name.startswith("_"):
            counts[name] = 0
            for data in folder.glob(structure.name.replace(".structure.json", ".*data.json")):
                with data.open("rb") as lines:
                    counts[name] += sum(1 for line in lines if line.strip())
    return counts


class Repository:
    def __init__(self, settings, database):
        self._tag = f"database={database}"
        self.environment = {
            **{name: str(value) for name, value in settings["environment"].items()},
            "RESTIC_REPOSITORY": settings["repository"],
            "RESTIC_PASSWORD_FILE": str(CONFIG / "password"),
            "RESTIC_CACHE_DIR": str(STATE / "cache"),
        }
        self.address = settings["repository"]
        self.command = ["restic"]
        if settings["repository"].startswith("sftp:"):
            self.command += ["-o", f"sftp.command={sftp_command(settings)}"]

    def restic(self, *arguments):
        return run([*self.command, *arguments], f"restic {arguments[0]}", self.environment)

    def open_or_create(self):
        try:
            self.restic("cat", NO_LOCK, "config")
        except BackupError as error:
            # It creates none where there is one already.
            with suppress(BackupError):
                self.restic("init")
                return
            raise BackupError(
                f"{error} Check the repository's address, its password and the login to it. An SFTP"
                " server must accept the key in backup-ssh-key.pub, among the playbook's secrets."
            ) from None

    def require(self):
        """Never creates it: a disk that is not mounted would get an empty one in its place."""
        try:
            self.restic("cat", NO_LOCK, "config")
        except BackupError as error:
            raise BackupError(
                f"The repository worked before and cannot be opened now. {error} Mend the way to"
                " it. If it is lost for good, run `khipumaq-backup restic init`."
            ) from None

    def snapshots(self):
        """Oldest first."""
        listed = json.loads(self.restic("snapshots", NO_LOCK, "--json", "--tag", self._tag)) or []

        def taken(snapshot):
            moment, fraction, zone = re.fullmatch(r"(.{19})(\.\d+)?(.*)", snapshot["time"]).groups()
            return datetime.strptime(moment + zone, "%Y-%m-%dT%H:%M:%S%z"), float(fraction or 0)

        return sorted(listed, key=taken)

    def send(self, episodes):
        tags = f"{self._tag},episodes={episodes}"
        self.restic("backup", "--quiet", "--host=khipumaq", "--tag", tags, DUMP)

    def prune(self, keep):
        policy = [f"--keep-{period}={count}" for period, count in keep.items()]
        self.restic(
            "forget", "--prune", "--tag", self._tag, "--group-by=host", "--keep-last=3", *policy
        )

    def fetch(self, wanted, target):
        """Returns the snapshot, the folder with its dump, and the dump's counts."""
        found = [s for s in self.snapshots() if wanted == "latest" or s["id"].startswith(wanted)]
        if not found or (wanted != "latest" and len(found) > 1):
            raise BackupError(
                f"The repository has no single snapshot `{wanted}` with the tag {self._tag}."
                " `khipumaq-backup restic snapshots` lists what it has."
            )
        self.restic("restore", NO_LOCK, found[-1]["id"], "--target", target)
        folder = target / DUMP.relative_to("/")
        counts = count_dump(folder)
        if (
            not (folder / MANIFEST).exists()
            or json.loads((folder / MANIFEST).read_text()) != counts
        ):
            raise BackupError(f"Snapshot {found[-1]['short_id']} is partial. Use an earlier one.")
        return found[-1], folder, counts


def sftp_command(settings):
    """ssh, trusting only the pinned key and ignoring root's own SSH settings."""
    key = " ".join(settings["sftp_host_key"].split()[:2])
    (STATE / "known_hosts").write_text(f"offsite {key}\n")
    repository = settings["repository"]
    if repository.startswith("sftp://"):
        destination = f"ssh://{urlsplit(repository).netloc}"
    else:
        destination = repository.split(":")[1]
    options = {
        "BatchMode": "yes",
        "StrictHostKeyChecking": "yes",
        "HostKeyAlias": "offsite",
        "UserKnownHostsFile": STATE / "known_hosts",
        "GlobalKnownHostsFile": "none",
        "UpdateHostKeys": "no",
        "IdentityFile": CONFIG / "ssh-key",
        "IdentitiesOnly": "yes",
        "ConnectTimeout": 30,
        "ServerAliveInterval": 30,
    }
    flags = " ".join(f"-o{name}={value}" for name, value in options.items())
    return f"ssh -F none {flags} -s -- {destination} sftp"


@contextmanager
def scratch(folder):
    """A folder that is gone before and afterwards: a dump is not encrypted."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def throwaway_server(record, memory):
    password = secrets.token_hex(20)
    command = [
        *("docker", "run", "--detach", f"--name={DRILL}", "--publish=127.0.0.1::8529"),
        *("--env=ARANGO_ROOT_PASSWORD", f"--env=ARANGODB_OVERRIDE_DETECTED_TOTAL_MEMORY={memory}"),
        # If memory runs out, it must be this one that is killed and not the fleet's.
        *("--oom-score-adj=1000", record["image"], "arangod", "--server.telemetrics-api=false"),
    ]

    def is_up():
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


class Backups:
    def __init__(self):
        self.settings = json.loads((CONFIG / "settings.json").read_text())
        record = json.loads(SERVER_FILE.read_text())
        self.server = Server(record, Path(record["password_file"]).read_text())
        self.repository = Repository(self.settings, self.server.database)

    def backup(self, allow_shrink=False):
        # A timer that makes up for a missed night fires while the server is still starting.
        if time.clock_gettime(time.CLOCK_BOOTTIME) < START_SECONDS:
            wait_until(self.server.answers, "The database did not start.")
        # Only locks whose process is gone.
        self.repository.restic("unlock")
        earlier = self.repository.snapshots()
        tags = dict(tag.partition("=")[::2] for tag in earlier[-1]["tags"]) if earlier else {}
        with scratch(DUMP):
            episodes = self.server.dump(DUMP).get(EPISODES, 0)
            if episodes * 2 < int(tags.get("episodes", 0)) and not allow_shrink:
                raise BackupError(
                    f"The database has {episodes} episodes and the last backup has"
                    f" {tags['episodes']}, so none was taken. If data was lost, run restore.yml."
                    " If it was removed on purpose, run `khipumaq-backup backup --allow-shrink`."
                )
            self.repository.send(episodes)
        shutil.copy(CONFIG / "password", CONFIG / "password.proved")
        if self.settings["prune"]:
            try:
                self.repository.prune(self.settings["keep"])
            except BackupError as error:
                raise BackupError(
                    "The backup was sent, but old ones were not pruned. If the repository is"
                    f" append-only, set backup_prune to false. {error}"
                ) from None
        return f"Episodes sent off site: {episodes}."

    def check(self):
        self.repository.restic("unlock")
        # Each week another part, so that all the data is read four times a year.
        part = int(time.time() // (7 * 86400)) % 13 + 1
        self.repository.restic("check", f"--read-data-subset={part}/13")
        return "restic found no errors."

    def drill(self):
        with scratch(STATE / "fetched") as target:
            snapshot, folder, counts = self.repository.fetch("latest", target)
            with throwaway_server(self.server.record, self.settings["drill_memory"]) as server:
                if differing := server.load(folder, counts):
                    raise BackupError(
                        f"Snapshot {snapshot['short_id']} restores with other counts than it was"
                        f" dumped with, in {', '.join(differing)}."
                    )
                views = [view["name"] for view in server.ask("view")["result"]]
                if not (ours := [name for name in views if name.startswith("kq_")]):
                    raise BackupError(f"Snapshot {snapshot['short_id']} has no search index.")
                search = {"query": f"FOR d IN `{max(ours)}` SEARCH d.key > '' LIMIT 1 RETURN 1"}
                if counts.get(EPISODES):
                    wait_until(
                        lambda: server.ask("cursor", search)["result"],
                        "A search of the restored database finds nothing.",
                    )
        return f"Snapshot {snapshot['short_id']} restores. Episodes: {counts.get(EPISODES, 0)}."

    def restore(self, wanted, overwrite):
        held = self.server.counts() if self.server.exists() else {}
        is_live = any(count for name, count in held.items() if name != SCHEMA)
        if is_live and not overwrite:
            raise BackupError(
                f"The database `{self.server.database}` is in use (episodes:"
                f" {held.get(EPISODES, 0)}), and was left alone. To replace it, run restore.yml"
                " with `-e backup_restore_overwrite=true`."
            )
        with scratch(STATE / "fetched") as target:
            snapshot, folder, counts = self.repository.fetch(wanted, target)
            if is_live:
                kept = STATE / "replaced" / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
                self.server.dump(kept)
                print(f"A dump of what was replaced is in {kept}.")
            differing = self.server.load(folder, counts)
        if is_live:
            # Machines that have logins may be writing to it already, and replacing some records.
            found = self.server.counts()
            differing = [n for n in differing if found.get(n, -1) < counts[n] - counts[n] // 100]
        if differing:
            raise BackupError(f"The restored counts are not the dump's in {', '.join(differing)}.")
        episodes = counts.get(EPISODES, 0)
        print(f"Restored {snapshot['short_id']} of {snapshot['time'][:16]}. Episodes: {episodes}.")

    def verify(self):
        checked = self.chore("backup-check", "verify", self.check)
        return self.chore("backup-drill", "verify", self.drill) and checked

    def prove(self):
        """Does everything once for settings that are new."""
        files = (SERVER_FILE, Path(__file__), CONFIG / "settings.json", CONFIG / "password")
        files += tuple(CONFIG.glob("ssh-key"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
        mark = STATE / "proved"
        proved, _, place = (mark.read_text() if mark.exists() else "").partition(" ")
        here = hashlib.sha256(self.repository.address.encode()).hexdigest()
        if place == here:
            self.repository.require()
        if proved == digest:
            print("These settings were proved before.")
            return True

        def first_backup():
            self.repository.open_or_create()
            return self.backup()

        if passed := self.chore("backup", "backup", first_backup) and self.verify():
            mark.write_text(f"{digest} {here}")
        return passed

    def retire(self):
        (STATE / "proved").unlink(missing_ok=True)
        for name in ("backup", "backup-check", "backup-drill"):
            self.report(name, "--remove")

    def chore(self, name, timer, work):
        """Does the work, and tells the fleet how it went. Says whether all of that succeeded."""
        try:
            detail, flags = work(), []
        except Exception as error:
            # One that nobody foresaw must be reported as well.
            said = str(error) if isinstance(error, EXPECTED) else repr(error)
            detail, flags = self.without_secrets(said), ["--failed"]
        succeeded = not flags
        try:
            self.report(name, f"--due={self.settings['due'][timer]}", f"--detail={detail}", *flags)
        except EXPECTED as error:
            detail, succeeded = f"{detail} {error}", False
        print(f"{name}: {detail}", file=sys.stdout if succeeded else sys.stderr)
        if not succeeded and self.settings["failure_command"]:
            told = {"KHIPUMAQ_CHORE": name, "KHIPUMAQ_DETAIL": detail}
            try:
                run(["timeout", "300", *self.settings["failure_command"]], "The command", told)
            except EXPECTED as error:
                print(f"backup_failure_command: {error}", file=sys.stderr)
        return succeeded

    def report(self, name, *options):
        record, config = self.server.record, STATE / "db-config.ini"
        config.write_text(
            f"[database]\nhost = {record['url']}\nca_file = {record['ca_file']}\n"
            f"database = {record['database']}\nuser_name = {self.settings['login']}\n"
            f"user_password = {self.settings['login_password']}\n"
        )
        environment = {"KHIPUMAQ_CONFIG": str(config), "HOME": str(STATE)}
        run([KHIPUMAQ, "fleet", "report", name, *options], "Telling the fleet", environment)

    def without_secrets(self, text):
        for value in map(str, self.settings["environment"].values()):
            text = text.replace(value, "...") if len(value) > 7 else text
        return re.sub(r"(://[^/:@\s]*):[^@\s]*@", r"\1:...@", text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="khipumaq-backup", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    backup = commands.add_parser("backup", help="dump the database, send it and prune")
    backup.add_argument("--allow-shrink", action="store_true", help="even if half of it is gone")
    commands.add_parser("verify", help="check the repository, and restore into a throw-away server")
    commands.add_parser("prove", help="do both, if the settings are new")
    commands.add_parser("retire", help="tell the fleet to expect no more backups")
    restore = commands.add_parser("restore", help="load a snapshot, as restore.yml does")
    restore.add_argument("--snapshot", default="latest")
    restore.add_argument("--overwrite", action="store_true", help="even into a database in use")
    commands.add_parser("restic", help="run restic on the repository", add_help=False)
    if sys.argv[1:2] == ["restic"]:
        return parser.parse_args(["restic"])
    return parser.parse_args()


def stopped(*_):
    raise BackupError("It was stopped, or ran out of time.")


def main():
    given = parse_arguments()
    if os.geteuid():
        raise BackupError("This reads the backups' password. Run it as root.")
    os.umask(0o077)
    STATE.mkdir(exist_ok=True)
    backups = Backups()
    if given.command == "restic":
        environment = {**os.environ, **backups.repository.environment}
        os.execvpe("restic", [*backups.repository.command, *sys.argv[2:]], environment)
    signal.signal(signal.SIGTERM, stopped)
    with (STATE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if given.command == "backup":
            return backups.chore("backup", "backup", lambda: backups.backup(given.allow_shrink))
        try:
            if given.command == "restore":
                backups.restore(given.snapshot, given.overwrite)
                return True
            return getattr(backups, given.command)() is not False
        except EXPECTED as error:
            raise BackupError(backups.without_secrets(str(error))) from None


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except EXPECTED as error:
        sys.exit(f"khipumaq-backup: {error}")
