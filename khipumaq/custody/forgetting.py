"""`forget`: choose, ask, and then remove from this machine and from the fleet store."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from khipumaq import backup, times
from khipumaq.config import Settings
from khipumaq.custody.choosing import Choice, Chooser, claims_holding
from khipumaq.custody.needle import Needle
from khipumaq.errors import ConfigError, FleetError
from khipumaq.ingest import erasing
from khipumaq.ingest.fleet import open_fleet
from khipumaq.ingest.job import Job, Progress
from khipumaq.ingest.machine import this_machine
from khipumaq.ingest.push import push
from khipumaq.ingest.sweep import sweep
from khipumaq.insight.derive import derive
from khipumaq.knowledge.ledger import OwnLedger, SharedLedger
from khipumaq.model import Answer, Batch, Order, Tombstone
from khipumaq.redaction import Redactor
from khipumaq.search.caller import Caller
from khipumaq.search.visibility import Visibility
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.text import all_counted, counted

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore

_NAMED = 3


@dataclass(frozen=True)
class ForgetRequest:
    """One of these is set."""

    session: str | None = None
    project: str | None = None
    needle: Needle | None = None
    # The sessions of orders that the fleet store has lost.
    renew: bool = False


def forget(
    settings: Settings,
    request: ForgetRequest,
    confirm: Callable[[Answer, bool], None],
    progress: Progress,
    caller: Caller,
    administered: "ArangoStore | None" = None,
) -> Answer:
    """`confirm` is shown what would go, and raises if it is not to. It is told whether the text
    is so common that it is likely a word of the transcripts' format or of a path.

    With the administrator's login to the fleet store, it covers every machine.
    """
    places, machine = settings.places, this_machine(settings.places)
    # What is on disk and not yet stored would otherwise come in right after.
    swept = sweep(Job(settings, machine), Progress())
    with open_store(places.store, create=True) as local:
        chooser = Chooser([local, administered] if administered else [local])
        rules = Visibility(settings, caller, local)
        choice = _choose(chooser, request, local, administered, settings, rules, progress)
        notices = _other_cases(chooser, choice, progress) + _caveats(
            request, choice, settings, administered is not None
        )
        if not administered and request.session and not any(map(chooser.is_held, choice.sessions)):
            choice, notices = Choice(), ["That session has been forgotten already."]
        answer: Answer = {
            "sessions": list(chooser.described(choice, rules)),
            "notes": [note.id for note in choice.notes],
            "claims": sorted(choice.claim_ids),
            "everywhere": administered is not None,
        }
        if choice.sessions or choice.notes or choice.claim_ids:
            is_most = chooser.is_most(len(choice.sessions))
            confirm(answer, is_most and request.needle is not None)
            if administered:
                notices = _order(choice, local, administered, settings) + notices
            else:
                notices = forget_own(choice, local, settings) + notices
    derive(places)
    notices += swept.notices + backup.update(settings)
    delivery = push(settings, machine) if settings.database_section else None
    if delivery and delivery.failure and not administered:
        notices.append(
            f"{delivery.failure} It keeps its copy until a sweep of this machine reaches it."
        )
    notices += delivery.notices if delivery and not delivery.failure else []
    return answer | {
        "fleet": delivery.as_json() if delivery else None,
        "notices": list(dict.fromkeys(notices)),
    }


def _choose(
    chooser: Chooser,
    request: ForgetRequest,
    local: SqliteStore,
    administered: "ArangoStore | None",
    settings: Settings,
    rules: Visibility,
    progress: Progress,
) -> Choice:
    if request.needle:
        choice = chooser.matching(request.needle, progress)
        ledgers = [OwnLedger(settings.places).read()]
        ledgers += [SharedLedger(administered).read()] if administered else []
        choice.claim_ids = claims_holding(request.needle, ledgers)
        return choice
    if request.project is not None:
        return chooser.project(request.project, rules)
    forgotten = local.outbox.tombstoned()
    advice = "`khipumaq sessions` lists them."
    if administered:
        from khipumaq.ingest import obeying
        from khipumaq.store.arango import forgetting

        if request.renew:
            return Choice(dict.fromkeys(obeying.unordered(local, administered), ""))
        forgotten |= forgetting.tombstoned(administered.connection)
    elif settings.database_section:
        advice = "This covers this machine's sessions only; another's takes --everywhere."
    return chooser.session(request.session or "", forgotten, advice)


def _other_cases(chooser: Chooser, choice: Choice, progress: Progress) -> list[str]:
    """A search would still find these."""
    if not choice.needle or choice.needle.ignores_case:
        return []
    wider = chooser.matching(Needle(choice.needle.text, ignore_case=True), progress)
    more = {
        "more session": len(wider.sessions.keys() - choice.sessions),
        "more note": len(wider.notes) - len(choice.notes),
    }
    amount = all_counted(more)
    return [f"With --ignore-case, the text is in {amount}."] if amount else []


def _caveats(
    request: ForgetRequest, choice: Choice, settings: Settings, everywhere: bool
) -> list[str]:
    notices = []
    if (needle := request.needle) and Redactor(settings).text(needle.text) != needle.text:
        notices.append("That text is of a kind that is redacted before it is stored.")
    if not request.session and settings.database_section and not everywhere:
        notices.append("Other machines' sessions were not looked at. --everywhere covers them.")
    if request.project is not None:
        notices.append(
            "The project's notes stay. To keep out its later sessions, add it to `exclude` in"
            f" {settings.places.config_file}."
        )
    if choice.sessions:
        notices.append(
            "The clients' own files are not touched, and neither are snapshots or off-site backups."
        )
    return notices


def forget_own(choice: Choice, local: SqliteStore, settings: Settings) -> list[str]:
    sources: dict[str, set[str]] = {each: set() for each in choice.sessions}
    found = [(each, chain.origin) for chain in local.chains() for each in chain.session_ids]
    found += ((s.session_id, s.origin) for s in map(local.session, sources) if s)
    for session_id, origin in found:
        # Another person's came from a snapshot, and the fleet's copy of it is not this one's.
        if session_id in sources and origin.person == settings.person:
            sources[session_id].add(origin.fingerprint())
    now = times.stamp(times.now())
    tombstones = [Tombstone(each, now, tuple(sorted(own))) for each, own in sources.items()]
    batch = Batch(tombstones=tombstones, cards=[note.emptied() for note in choice.notes])
    erasing.erase_claims(local, settings.places, choice.claim_ids)
    notices = erasing.erase(local, settings.places, batch, choice.holds)
    # The push that follows reports a failure.
    with suppress(ConfigError, FleetError):
        if database := settings.database():
            with open_fleet(database) as fleet:
                notices += _copies_elsewhere(fleet, local, sources) + old_collections(fleet)
    return notices


def _copies_elsewhere(
    fleet: "ArangoStore", local: SqliteStore, sources: dict[str, set[str]]
) -> list[str]:
    """Asked before the tombstones arrive, which remove the evidence."""
    forks = Chooser([fleet]).forks_of(sources)
    held = {
        (session_id, chain.origin.host)
        for chain in fleet.chains()
        for session_id in chain.session_ids
        if session_id in forks and not local.session(session_id)
        if chain.origin.fingerprint() not in sources.get(session_id, ())
    }
    notices = [
        f"The machine {host} has {'its own copy' if session_id in sources else 'a fork'}, which"
        f" stays. The administrator can run `khipumaq forget {session_id} --everywhere`."
        for session_id, host in sorted(held)[:_NAMED]
    ]
    more = f"Other machines have {counted(len(held) - _NAMED, 'more such session')}."
    return notices + [more] * (len(held) > _NAMED)


def _order(
    choice: Choice, local: SqliteStore, fleet: "ArangoStore", settings: Settings
) -> list[str]:
    from khipumaq.ingest import obeying
    from khipumaq.store.arango import forgetting

    now = times.stamp(times.now())
    orders = [Order(now, session_id=each) for each in choice.sessions]
    orders += (Order(now, note_id=note.id) for note in choice.notes)
    orders += (Order(now, claim_id=each) for each in choice.claim_ids)
    # First, so that wherever this stops, the next sweep of any machine finishes it.
    forgetting.give_orders(fleet.connection, orders)
    notices = obeying.obey(local, settings.places, orders, choice.holds)
    obeying.withdraw_claims(local, fleet)
    for session_id in choice.sessions:
        fleet.put(Batch(tombstones=[Tombstone(session_id, now, ordered=True)]))
    fleet.put(Batch(cards=[note.emptied() for note in choice.notes]))
    forgetting.remove_unused_origins(fleet.connection)
    fleet.settle()
    return [*notices, "Each other machine obeys at its next sweep.", *old_collections(fleet)]


def old_collections(fleet: "ArangoStore") -> list[str]:
    from khipumaq.store.arango import legacy

    notice = (
        "The database still has khipumaq 0.1's collections, which are never changed and may hold"
        " the same. Drop them once they are imported."
    )
    return [notice] if legacy.count(fleet.connection, legacy.EPISODES) else []
