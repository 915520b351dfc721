"""The invented fleet's heartbeats, chores and claims."""

from datetime import datetime, timedelta

from khipumaq import __version__, times
from khipumaq.claims.ledger import Claim, Holder, Ledger, Override, OwnLedger
from khipumaq.demo.stories import HERE, WORKSTATIONS
from khipumaq.fleet.status import (
    DiskUse,
    FleetState,
    chore_notices,
    chore_views,
    machine_views,
    silence_notices,
)
from khipumaq.notices import Notice
from khipumaq.search.projects import Project
from khipumaq.store.local import Chore, Heartbeat, Token
from khipumaq.system.paths import Dirs

_GIB = 2**30
_DAY = 24 * 60


def fleet_state(now: datetime) -> tuple[FleetState, list[Notice]]:
    """Make up the state that `describe` gives for a real fleet, with its notices."""
    beats = [
        Heartbeat(
            store_id=station.host,
            host=station.host,
            person=station.person,
            machine_id=station.host,
            version=__version__,
            seen=_ago(now, station.idle_days * _DAY + 2 + 5 * number),
            silent_after_hours=72,
            token=Token(1, "demo"),
            backlog=(0, 0, 37, 214)[number],
        )
        for number, station in enumerate(WORKSTATIONS)
    ]
    marks = [
        Chore(name, _ago(now, minutes), False, detail, due_hours, _ago(now, minutes))
        for name, minutes, detail, due_hours in (
            ("backup", 310, "Dumped, and copied off site.", 36),
            ("backup-check", 4 * _DAY, "restic found no errors.", 9 * 24),
            ("backup-drill", 4 * _DAY, "The newest snapshot restores.", 9 * 24),
        )
    ]
    machines, chores = machine_views(beats, HERE.host, now), chore_views(marks, now)
    disk = DiskUse(int(3.4 * _GIB), 100 * _GIB, filling=False)
    state = FleetState("db.example:8529", "invented", None, 0, 0, machines, chores, disk)
    return state, silence_notices(machines, now) + chore_notices(chores, now)


def renew_claims(dirs: Dirs, now: datetime) -> None:
    """Renew the demo's claims, which are real ones in its own ledger."""
    codex = Holder("teammate", "codex", "studio", "studio", "c0de57")
    claude = Holder("you", "claude-code", "tower", "tower", "7a11ed")
    reason = "The release is blocked, and I only need to read how the consumer retries."
    claims = (
        Claim(
            "demo-kafka",
            Project("courier"),
            "the depot consumer's retry policy",
            codex,
            _ago(now, 42),
            _ago(now, -24),
            "fix/depot",
            overrides=(Override(claude, reason, _ago(now, 11)),),
        ),
        Claim(
            "demo-lexer",
            Project("loom"),
            "src/lexer.rs",
            claude,
            _ago(now, 9),
            _ago(now, -28),
            "main",
        ),
    )
    ledger = OwnLedger(dirs)
    with ledger.turn():
        ledger.change(lambda _: Ledger(claims))


def _ago(now: datetime, minutes: int) -> str:
    return times.stamp(now - timedelta(minutes=minutes))
