"""Backup, check, drill and restore, and telling the fleet how each went."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from khipumaq_backup.host import (
    CONFIG,
    DUMP,
    EXPECTED,
    KHIPUMAQ,
    RESTORING,
    SERVER_FILE,
    START_SECONDS,
    STATE,
    BackupError,
    run,
    scratch,
    wait_until,
)
from khipumaq_backup.repository import Repository
from khipumaq_backup.server import (
    OLD_EPISODES,
    Server,
    count_episodes,
    throwaway_server,
)

SCHEMA, OWN, SHARED = "kq_schema", "kq_own_", "kq_shared_"


def total(episodes: dict[str, int]) -> int:
    """What is shared is a copy."""
    return sum(count for name, count in episodes.items() if not name.startswith(SHARED))


def view_of(collection: str) -> str | None:
    """What a migration has given to nobody has none."""
    if collection.startswith(OWN):
        return f"{collection}_search"
    if collection.startswith(SHARED):
        return "kq_team"
    return "kq_search_1" if collection == OLD_EPISODES else None


def prove_search(server: Server, collection: str, view: str) -> None:
    # The team's view has everyone's collections.
    own = "" if collection == OLD_EPISODES else f"AND d.space == '{collection}'"
    search = {"query": f"FOR d IN `{view}` SEARCH d.key > '' {own} LIMIT 1 RETURN 1"}
    wait_until(
        lambda: server.ask("cursor", search)["result"],
        f"A search of the restored {collection} finds nothing.",
    )


def ping(url: str) -> None:
    """A ping that is lost fails no backup: whoever waits for it raises the alarm."""
    for pause in (0, 2, 10):
        time.sleep(pause)
        try:
            urllib.request.urlopen(url, timeout=20).close()
            return
        except (*EXPECTED, ValueError) as error:
            # The address is a secret, and only these errors are sure not to quote it.
            failure = str(error) if isinstance(error, OSError) else type(error).__name__
    print(f"The ping failed: {failure}. Check backup_ping_url.", file=sys.stderr)


class Backups:
    def __init__(self) -> None:
        self.settings = json.loads((CONFIG / "settings.json").read_text())
        record = json.loads(SERVER_FILE.read_text())
        self.server = Server(record, Path(record["password_file"]).read_text())
        self.repository = Repository(self.settings, self.server.database)

    def backup(self, allow_shrink: bool = False) -> str:
        if RESTORING.exists():
            raise BackupError("A restore was cut short, so none was taken. Run restore.yml again.")
        # A timer that makes up for a missed night fires while the server is still starting.
        if time.clock_gettime(time.CLOCK_BOOTTIME) < START_SECONDS:
            wait_until(self.server.answers, "The database did not start.")
        # Only locks whose process is gone, or that have not been renewed for half an hour.
        self.repository.restic("unlock")
        earlier = self.repository.snapshots()
        tags = dict(tag.partition("=")[::2] for tag in earlier[-1]["tags"]) if earlier else {}
        with scratch(DUMP):
            self.server.dump(DUMP)
            episodes = total(count_episodes(DUMP))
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

    def check(self) -> str:
        self.repository.restic("unlock")
        # Each week another part, so that all the data is read four times a year.
        part = int(time.time() // (7 * 86400)) % 13 + 1
        self.repository.restic("check", f"--read-data-subset={part}/13")
        return "restic found no errors."

    def drill(self) -> str:
        with scratch(STATE / "fetched") as target:
            snapshot, folder, counts = self.repository.fetch("latest", target)
            episodes = count_episodes(folder)
            with throwaway_server(self.server.record, self.settings["drill_memory"]) as server:
                if differing := server.load(folder, counts):
                    raise BackupError(
                        f"Snapshot {snapshot['id'][:8]} restores with other counts than it was"
                        f" dumped with, in {', '.join(differing)}."
                    )
                views = {view["name"] for view in server.ask("view")["result"]}
                searched = {name: view for name in episodes if (view := view_of(name))}
                if missing := sorted(set(searched.values()) - views):
                    raise BackupError(
                        f"Snapshot {snapshot['id'][:8]} lacks the search index {missing[0]}."
                    )
                for collection, view in searched.items():
                    prove_search(server, collection, view)
        return f"Snapshot {snapshot['id'][:8]} restores. Episodes: {total(episodes)}."

    def restore(self, wanted: str, overwrite: bool) -> None:
        """Leaves the database closed to every login, until `khipumaq fleet init` has run."""
        held = self.server.counts() if self.server.exists() else {}
        records = sum(count for name, count in held.items() if name != SCHEMA)
        if records and not (overwrite or RESTORING.exists()):
            raise BackupError(
                f"The database `{self.server.database}` is in use (records: {records}), and was"
                " left alone. To replace it, run restore.yml with"
                " `-e backup_restore_overwrite=true`."
            )
        with scratch(STATE / "fetched") as target:
            snapshot, folder, counts = self.repository.fetch(wanted, target)
            episodes = total(count_episodes(folder))
            if records:
                kept = STATE / "replaced" / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
                self.server.dump(kept)
                print(f"A dump of what was replaced is in {kept}.")
            self.server.replace_with_closed()
            RESTORING.touch()
            differing = self.server.load(folder, counts)
        if differing:
            raise BackupError(f"The restored counts are not the dump's in {', '.join(differing)}.")
        RESTORING.unlink()
        print(f"Restored {snapshot['id'][:8]} of {snapshot['time'][:16]}. Episodes: {episodes}.")

    def verify(self) -> bool:
        checked = self.chore("backup-check", "verify", self.check)
        return self.chore("backup-drill", "verify", self.drill) and checked

    def prove(self) -> bool:
        """Does everything once for settings, or code, that are new."""
        files = [SERVER_FILE, CONFIG / "settings.json", CONFIG / "password"]
        files += [*CONFIG.glob("ssh-key"), *sorted(Path(__file__).parent.glob("*.py"))]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
        mark = STATE / "proved"
        proved, _, place = (mark.read_text() if mark.exists() else "").partition(" ")
        here = hashlib.sha256(self.repository.address.encode()).hexdigest()
        if place == here:
            self.repository.require()
        if proved == digest:
            print("These settings were proved before.")
            return True

        def first_backup() -> str:
            self.repository.open_or_create()
            return self.backup()

        if passed := self.chore("backup", "backup", first_backup) and self.verify():
            mark.write_text(f"{digest} {here}")
        return passed

    def retire(self) -> None:
        (STATE / "proved").unlink(missing_ok=True)
        for name in ("backup", "backup-check", "backup-drill"):
            self.report(name, "--remove")

    def chore(self, name: str, timer: str, work: Callable[[], str]) -> bool:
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
        if succeeded and name == "backup" and self.settings["ping_url"]:
            ping(self.settings["ping_url"])
        if not succeeded and self.settings["failure_command"]:
            told = {"KHIPUMAQ_CHORE": name, "KHIPUMAQ_DETAIL": detail}
            try:
                run(["timeout", "300", *self.settings["failure_command"]], "The command", told)
            except EXPECTED as error:
                print(f"backup_failure_command: {error}", file=sys.stderr)
        return succeeded

    def report(self, name: str, *options: str) -> None:
        record, config = self.server.record, STATE / "db-config.ini"
        config.write_text(
            f"[database]\nhost = {record['url']}\nca_file = {record['ca_file']}\n"
            f"database = {record['database']}\nuser_name = {self.settings['login']}\n"
            f"user_password = {self.settings['login_password']}\n"
        )
        environment = {"KHIPUMAQ_CONFIG": str(config), "HOME": str(STATE)}
        run([KHIPUMAQ, "fleet", "report", name, *options], "Telling the fleet", environment)

    def without_secrets(self, text: str) -> str:
        for value in map(str, self.settings["environment"].values()):
            text = text.replace(value, "...") if len(value) > 7 else text
        return re.sub(r"(://[^/:@\s]*):[^@\s]*@", r"\1:...@", text)
