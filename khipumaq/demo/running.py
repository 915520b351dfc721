"""The demo as the page sees it: one store of every machine's sessions, and a made-up fleet."""

import threading
from datetime import datetime, timedelta
from pathlib import Path

from khipumaq import times
from khipumaq.browsing.browser import Browser
from khipumaq.config import Settings, load_settings
from khipumaq.demo import samples, stories, upkeep
from khipumaq.demo.stories import HERE, WORKSTATIONS, Workstation
from khipumaq.ingest.job import Job, Progress
from khipumaq.ingest.machine import Machine
from khipumaq.ingest.sweep import sweep
from khipumaq.insight.derive import derive
from khipumaq.knowledge import Asker
from khipumaq.model import Answer

# After the page has first looked for failures.
FAILS_AFTER = timedelta(seconds=8)


def set_up_demo(folder: Path) -> Browser:
    """Everything is written under `folder`."""
    now = times.now()
    stories.write_year(folder, now)
    samples.write_sessions(folder / HERE.host, now)
    for station in WORKSTATIONS:
        _sweep(folder, station)
    derive(_settings(folder, HERE).places)
    return _Demo(folder)


class _Demo(Browser):
    def __init__(self, folder: Path) -> None:
        super().__init__(_settings(folder, HERE).places, Asker(Path("/"), *_machine(HERE)))
        self._folder, self._turn = folder, threading.Lock()
        self._opened: datetime | None = None
        self._alerts: Answer | None = None
        upkeep.renew_claims(self._places, times.now())

    def overview(self) -> Answer:
        return super().overview() | {"is_demo": True}

    def fleet(self) -> Answer:
        """There is no database, so what one would report is made up."""
        now = times.now()
        upkeep.renew_claims(self._places, now)
        answer = super().fleet()
        fleet, notices = upkeep.fleet_state(now)
        return answer | {"fleet": fleet, "notices": answer["notices"] + notices}

    def alerts(self) -> Answer:
        """The failure stays fresh, so that a tab opened at any later time shows the banner."""
        with self._turn:
            now = times.now()
            self._opened = self._opened or now
            if not self._alerts and now - self._opened >= FAILS_AFTER:
                stories.running_session(now).save(self._folder / HERE.host)
                _sweep(self._folder, HERE)
                derive(self._places)
                self._alerts = super().alerts()
            return self._alerts or {"alerts": []}


def _sweep(folder: Path, station: Workstation) -> None:
    sweep(Job(_settings(folder, station), _machine(station)), Progress())


def _machine(station: Workstation) -> Machine:
    return Machine(station.host, f"{WORKSTATIONS.index(station):032x}")


def _settings(folder: Path, station: Workstation) -> Settings:
    config = folder / station.host / ".config/khipumaq/db-config.ini"
    config.parent.mkdir(parents=True, exist_ok=True)
    if not config.exists():
        config.write_text(f"[khipumaq]\nperson = {station.person}\n")
    return load_settings(
        {"HOME": str(folder / station.host), "XDG_DATA_HOME": str(folder / "data")}
    )
