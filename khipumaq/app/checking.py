"""`check`, and with `repair` the remedies: this machine's store first, then the fleet's copy."""

from khipumaq import backup
from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything
from khipumaq.app.uploading import upload
from khipumaq.check import repair
from khipumaq.check.local import Checked, Finding, Remedy, check_local
from khipumaq.check.rebuilding import rebuild
from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.forget import purge
from khipumaq.ingest.upgrading import rebuild_episodes
from khipumaq.notices import Notice, distinct
from khipumaq.store.fleet import open_fleet
from khipumaq.store.sqlite import open_store, scratch_store
from khipumaq.store.sqlite.connection import damage_mark, note_damage
from khipumaq.system.files import locked


class Checker:
    def __init__(self, context: Context, is_local: bool) -> None:
        self._context, self._progress = context, context.progress
        self._settings, self._dirs = context.settings, context.dirs
        self._database = None if is_local else self._settings.database()
        self._counts = {"episodes": 0, "files": 0, "compared": 0}
        self._notices: list[Notice] = []
        # Of the latest comparison only.
        self._fleet_notices: list[Notice] = []
        self._backup_notices: list[Notice] = []
        self._set_aside: str | None = None

    def check(self) -> Checked:
        found = self._check_local()
        if self._database and found:
            self._notices.append(
                Notice("fleet", "The fleet's copy is compared only with a store that is sound.")
            )
        elif self._database:
            found = self._check_fleet(self._database)
        return self._answer(found, [])

    def repair(self, reclaim: bool) -> Checked:
        """Repair what the check finds, then check again to see what is left."""
        found = left = self._check_local()
        if found:
            self._repair_local(found)
            if not (left := self._check_local()):
                self._notices += after_ingest(self._context, later=True).notices
        if self._database and not left:
            more, left = self._repair_fleet(self._database, reclaim)
            found += more
        return self._answer(left, [each for each in dict.fromkeys(found) if each not in left])

    def _check_local(self) -> list[Finding]:
        """Check the store and its backup. The next sweep is told of what it can repair."""
        self._progress.stage("Checking")
        findings, counts = check_local(self._dirs, self._progress)
        self._counts |= counts
        if any(each.remedy in (Remedy.REBUILD, Remedy.REINDEX) for each in findings):
            note_damage(self._dirs.store)
        elif damage_mark(self._dirs.store).exists():
            damage_mark(self._dirs.store).unlink(missing_ok=True)
        found = backup.survey(self._settings, verify=True)
        self._backup_notices = [Notice("backup", found.failure)] if found.failure else []
        self._backup_notices += found.location.notices()
        if found.loss:
            findings.append(Finding("store", found.loss, Remedy.REBUILD))
        if found.loss or found.damage:
            repair.ask_for_examination(self._dirs)
        return findings + [Finding("backup", each, Remedy.BACK_UP) for each in found.damage]

    def _repair_local(self, findings: list[Finding]) -> None:
        settings, remedies = self._settings, {finding.remedy for finding in findings}
        if Remedy.REBUILD in remedies:
            try:
                with locked(self._dirs.sweep_lock, self._progress.waiting):
                    kept = rebuild(settings, "", self._database, self._progress)
            except FleetError as error:
                raise FleetError(
                    f"{error} Nothing was changed. With --local, the store is rebuilt without it."
                ) from None
            self._set_aside = str(kept) if kept else None
            self._notices += read_everything(self._context).notices
            return
        if Remedy.REINDEX in remedies:
            rebuild_episodes(self._dirs, self._progress)
        # Opening it for writing forgets again what `store.db.forgotten` names.
        with open_store(self._dirs.store, create=True) as local:
            if not local.purge(purge.READER_SECONDS):
                self._notices.append(purge.HELD_NOTICE)
        self._notices += backup.update(settings, thorough=True)

    def _repair_fleet(
        self, database: Database, reclaim: bool
    ) -> tuple[list[Finding], list[Finding]]:
        """Repair the fleet store. Returns what was found, and what is left."""
        # Before any push, which would repair some of it without a word.
        found = self._check_fleet(database, remove_wrong=True, reclaim=reclaim)
        self._push()
        left = self._check_fleet(database, remove_wrong=True, reclaim=reclaim)
        if any(finding.remedy is not Remedy.DECIDE or reclaim for finding in left):
            # These were in sessions that had records waiting.
            self._push()
            found, left = found + left, self._check_fleet(database)
        return found, left

    def _check_fleet(
        self, database: Database, remove_wrong: bool = False, reclaim: bool = False
    ) -> list[Finding]:
        """Check the fleet store.

        With `remove_wrong`, remove what is wrong there for the next push to resend.
        """
        from khipumaq.check.fleet import FleetCheck
        from khipumaq.store.arango import documents, opening

        try:
            with (
                open_fleet(database) as fleet,
                locked(self._dirs.push_lock, self._progress.waiting),
                open_store(self._dirs.store) as local,
            ):
                opening.require_links(fleet)
                checks, findings = [], []
                for for_team in (False, True) if self._settings.share else (False,):
                    with local.snapshot(), scratch_store() as theirs:
                        checks.append(FleetCheck(local, fleet, theirs, self._settings, for_team))
                        findings += checks[-1].run(self._progress)
                own = checks[0]
                self._counts["compared"], self._fleet_notices = own.compared, own.notices
                for finding in findings if reclaim else ():
                    if finding.remedy is Remedy.DECIDE:
                        own.copies.mark_for_removal(documents.TOMBSTONE.key(finding.session_id))
                if remove_wrong and any(f.remedy is not Remedy.DECIDE or reclaim for f in findings):
                    # First, so that any later push finishes a repair that was killed.
                    local.set_push_state(local.push_state().rewound())
                    for check in checks:
                        check.copies.remove_marked()
                return findings
        except FleetError as error:
            raise FleetError(
                f"{error} With --local, this machine's store alone is checked."
            ) from None

    def _push(self) -> None:
        pushed = upload(self._context)
        if pushed.failure:
            raise FleetError(f"{pushed.failure} Then run `khipumaq check --repair` again.")
        self._notices += pushed.notices

    def _answer(self, left: list[Finding], repaired: list[Finding]) -> Checked:
        return Checked(
            ok=not left,
            episodes=self._counts["episodes"],
            files=self._counts["files"],
            compared=self._counts["compared"],
            problems=[finding.view for finding in left],
            repaired=[finding.view for finding in repaired],
            set_aside=self._set_aside,
            notices=distinct(self._notices + self._backup_notices + self._fleet_notices),
        )
