"""The demo as the page sees it: one store of every machine's sessions, and a made-up fleet."""

import threading
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import structs

from khipumaq import times
from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything, sweep
from khipumaq.app.notes_and_claims import remember
from khipumaq.caller import Caller
from khipumaq.demo import fleet, stories
from khipumaq.demo.stories import HERE, WORKSTATIONS, Workstation
from khipumaq.system.machine import Machine
from khipumaq.web.alerts import Alerts
from khipumaq.web.browser import Browser, FleetPage, Overview

# After the page has first looked for failures.
FAILS_AFTER = timedelta(seconds=8)


def set_up_demo(folder: Path) -> Browser:
    """Build the demo's store, all under `folder`."""
    now = times.now()
    stories.write_year(folder, now)
    stories.write_sessions(folder / HERE.host, now)
    for station in WORKSTATIONS:
        read_everything(_context(folder, station))
    for project, days_ago, text in stories.NOTES:
        remember(_at_work(folder, project, now - timedelta(days=days_ago)), text)
    after_ingest(_context(folder, HERE))
    return _Demo(folder)


class _Demo(Browser):
    def __init__(self, folder: Path) -> None:
        super().__init__(_context(folder, HERE))
        self._folder, self._turn = folder, threading.Lock()
        self._opened: datetime | None = None
        self._alerts: Alerts | None = None
        fleet.renew_claims(self.context.dirs, times.now())

    def overview(self) -> Overview:
        return structs.replace(super().overview(), is_demo=True)

    def fleet(self) -> FleetPage:
        """Make up what a fleet store would report, since the demo has none."""
        now = times.now()
        fleet.renew_claims(self.context.dirs, now)
        answer = super().fleet()
        answer.description.fleet, notices = fleet.fleet_state(now)
        answer.description.notices += notices
        return answer

    def alerts(self) -> Alerts:
        """Return the demo's failure as always fresh, so that a tab opened later shows the banner
        too.
        """
        with self._turn:
            now = times.now()
            self._opened = self._opened or now
            if not self._alerts and now - self._opened >= FAILS_AFTER:
                stories.running_session(now).save(self._folder / HERE.host)
                sweep(self.context)
                self._alerts = super().alerts()
            return self._alerts or Alerts()


def _at_work(folder: Path, project: str, then: datetime) -> Context:
    caller = Caller(project_folder=Path("/demo", project))
    return replace(_context(folder, HERE), caller=caller, clock=lambda: then)


def _context(folder: Path, station: Workstation) -> Context:
    home = folder / station.host
    config = home / ".config/khipumaq/db-config.ini"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(f"[khipumaq]\nperson = {station.person}\n")
    machine = Machine(station.host, f"{WORKSTATIONS.index(station):032x}")
    return Context({"HOME": str(home), "XDG_DATA_HOME": str(folder / "data")}, as_machine=machine)
