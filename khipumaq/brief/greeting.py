"""The sentence that introduces the MCP server, and the clause that tells of a fault."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from khipumaq import times
from khipumaq.config import DEFAULT_PERSON
from khipumaq.search.overview import Description
from khipumaq.search.staleness import sweep_age
from khipumaq.store.local import Heard
from khipumaq.text import counted, one_line, regex

# Codex shows no more than this in its first request.
STANDS_ALONE = 250
_NAME = regex(r"\w[\w .,@+'’-]{0,39}")
_MACHINE = regex(r"\w[\w.-]{0,63}(?:/[0-9a-f]{8})?", re.ASCII)
_MAX_MACHINES = 20
_FAULT_LENGTH = 300
_UNREACHABLE = "the fleet store was unreachable or unusable at the last upload"
BAD_SETTINGS = "its settings need repairing, as describe tells"
UNREADABLE = "its store cannot be read: `khipumaq describe` says how to repair it"


class Held(NamedTuple):
    """This machine's store, and in a fleet what its last push has learned of that."""

    own: Description
    heard: Heard | None = None


def sentence(found: Held | None, person: str, now: datetime) -> str:
    """Describe the store, or without `found` say that it cannot be read.

    It has only our own words, numbers and validated names, so stored text cannot shape it.
    """
    if not found:
        return (
            "khipumaq's store of past coding sessions cannot be read, so its tools will fail:"
            " have the user run `khipumaq describe`, which says what is wrong and how to repair it."
        )
    name = person if _NAME.fullmatch(person) else DEFAULT_PERSON
    held, warning = _with_others(found), "".join(f"; {fault}" for fault in _fleet_faults(found))
    warning += ", so these are only this machine's" * warning.endswith(_UNREACHABLE)
    if held.fleet and not (held.episodes or warning or (found.heard and found.heard.counted)):
        return (
            f"khipumaq holds the past coding sessions of {name}'s other machines, word for word;"
            f" search it before asking {name} what happened or was decided."
        )
    if any(notice.code == "first-sweep" for notice in held.notices):
        return (
            f"khipumaq is reading {name}'s past coding sessions, and keeps them word for word;"
            f" search it before asking {name} what happened or was decided{warning}."
        )
    if not (held.episodes and held.newest):
        return (
            f"khipumaq's store of past coding sessions is empty: have {name} run `khipumaq sweep`,"
            f" then search it before asking {name} what happened or was decided{warning}."
        )
    core = (
        f"khipumaq holds {counted(held.episodes, 'episode')} from"
        f" {counted(held.sessions, 'past coding session')}, word for word"
        f" ({_freshness(held, held.newest, now)}); search it before asking {name} what"
        " happened or was decided"
    )
    further = ", and before proposing a design or a fix"
    fits = len(core + further + warning) < STANDS_ALONE
    return f"{core}{further if fits else ''}{warning}."


def _with_others(found: Held) -> Description:
    own, heard = found
    if not heard or (own.fleet and own.fleet.failure):
        return own
    episodes, sessions = own.episodes + heard.episodes, own.sessions + heard.sessions
    newest = max(own.newest or "", heard.newest) or None
    return structs.replace(own, episodes=episodes, sessions=sessions, newest=newest)


def _freshness(held: Description, newest: str, now: datetime) -> str:
    if any(notice.code == "stale" for notice in held.notices):
        return f"{sweep_age(held.last_sweep, now)}, so ingestion looks stale"
    if newest > times.stamp(now + timedelta(days=1)):
        # A wrong clock once dated an episode ahead, which says nothing about today.
        return sweep_age(held.last_sweep, now)
    return f"the newest episode is {times.age(newest, now)} old"


def fault_of(found: Held | None, now: datetime) -> str:
    """Say in a clause what is wrong with the store, or return "" if nothing is."""
    if not found:
        return UNREADABLE
    held = found.own
    codes, faults = {notice.code for notice in held.notices}, _fleet_faults(found)
    if "stale" in codes:
        age = sweep_age(held.last_sweep, now)
        faults.insert(0, f"{age}, so ingestion looks stale: `khipumaq doctor` says why")
    if "store-lost" in codes:
        faults.insert(0, "its store has lost records: `khipumaq sweep` rebuilds it")
    return one_line("; ".join(faults), _FAULT_LENGTH)


def _fleet_faults(found: Held) -> list[str]:
    heard = found.heard or Heard()
    if not (fleet := found.own.fleet):
        return []
    if not fleet.address or fleet.failure:
        return [_UNREACHABLE if fleet.address else BAD_SETTINGS]
    silent = heard.silent
    names = [name for name in silent if _MACHINE.fullmatch(name)][:_MAX_MACHINES]
    if others := len(silent) - len(names):
        names.append(f"{counted(others, 'machine')} that describe names")
    faults = [f"gone silent: {', '.join(names)}"] if names else []
    if heard.has_failing_chore:
        faults.append("its backups need attention, as describe tells")
    return faults + ["its disk is nearly full"] * bool(heard.disk and heard.disk.is_filling)
