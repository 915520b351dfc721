"""The machines and chores of a fleet, and what a reader should know of their state."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from khipumaq import times
from khipumaq.model import Answer
from khipumaq.store.heartbeat import Chore, Heartbeat, Token
from khipumaq.text import counted, printable_line

ID_LENGTH = 8


def machine_views(heartbeats: Sequence[Heartbeat], own_id: str, now: datetime) -> list[Answer]:
    """The silent ones first. A host's name has its store's id added where two machines share it."""
    namesakes = Counter(heartbeat.host for heartbeat in heartbeats)
    views = []
    for beat in heartbeats:
        state = "silent" if _hours_since(beat.seen, now) > beat.silent_after_hours else "active"
        host, short_id = _shown(beat.host, 64), _shown(beat.store_id[:ID_LENGTH], ID_LENGTH)
        views.append(
            {
                "name": f"{host}/{short_id}" if namesakes[beat.host] > 1 else host,
                "id": _shown(beat.store_id, 64),
                "host": host,
                "person": _shown(beat.person, 64),
                "machine_id": _shown(beat.machine_id, 64),
                "this_machine": beat.store_id == own_id,
                "state": "retired" if beat.retired else state,
                "version": _shown(beat.version, 32),
                "last_seen": beat.seen,
                "silent_after_hours": beat.silent_after_hours,
                "must_resend": beat.token == Token(),
                "backlog": beat.backlog,
                "refused": beat.refused,
                "bad_lines": beat.bad_lines,
                "last_problem": _shown(beat.problem, 400) or None,
                "last_problem_ts": times.read_time(beat.problem_ts) or None,
            }
        )
    return sorted(views, key=lambda view: (view["state"] != "silent", view["name"]))


def silence_notices(machines: Sequence[Answer], now: datetime) -> list[str]:
    silent = [
        f"`{machine['name']}` ({times.age(machine['last_seen'], now)})"
        for machine in machines
        if machine["state"] == "silent"
    ]
    if not silent:
        return []
    return [
        f"{counted(len(silent), 'machine')} of the fleet went silent, so later sessions there are"
        f" missing: {', '.join(silent)}. Run `khipumaq sweep` there, or"
        " `khipumaq fleet retire NAME` for one that is gone for good."
    ]


def resend_notices(machines: Sequence[Answer]) -> list[str]:
    names = [
        f"`{machine['name']}`"
        for machine in machines
        if machine["must_resend"] and machine["state"] == "active" and not machine["this_machine"]
    ]
    notice = (
        f"The fleet store has lost records, and may lack sessions of {', '.join(names)} until the"
        " next sweep there."
    )
    return [notice] if names else []


def chore_views(chores: Sequence[Chore], now: datetime) -> list[Answer]:
    views = []
    for chore in sorted(chores, key=lambda chore: chore.name):
        state = "overdue" if _hours_since(chore.ts, now) > chore.due_hours else "ok"
        views.append(
            {
                "name": _shown(chore.name, 40),
                "state": "failed" if chore.failed else state,
                "ts": chore.ts,
                "last_success": times.read_time(chore.last_success) or None,
                "due_hours": chore.due_hours,
                "detail": _shown(chore.detail, 400) or None,
            }
        )
    return views


def chore_notices(chores: Sequence[Answer], now: datetime) -> list[str]:
    notices = []
    for chore in chores:
        age, success = times.age(chore["ts"], now), chore["last_success"]
        last = (
            f"It last succeeded {times.age(success, now)} ago" if success else "It never succeeded"
        )
        if chore["state"] == "failed":
            said = f' ("{chore["detail"]}")' if chore["detail"] else ""
            what = f"failed {age} ago{said}. {last}"
        else:
            what = f"is overdue: it last ran {age} ago"
        if chore["state"] != "ok":
            advice = "See its log on the host that runs it."
            notices.append(f"The fleet store's `{chore['name']}` {what}. {advice}")
    return notices


def _hours_since(ts: str, now: datetime) -> float:
    return (now - datetime.fromisoformat(ts)).total_seconds() / 3600


def _shown(text: str, limit: int) -> str:
    # Any member of the fleet can write these.
    return printable_line(text, limit)
