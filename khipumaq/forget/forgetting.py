"""`forget`: choose, ask, and then remove from this machine and from the fleet store."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from khipumaq import times
from khipumaq.claims.ledger import OwnLedger, SharedLedger
from khipumaq.config import Settings
from khipumaq.errors import ConfigError, FleetError
from khipumaq.forget import purge
from khipumaq.forget.choosing import (
    Choice,
    Chooser,
    ListedSession,
    Viewer,
    claims_holding,
    relatives,
)
from khipumaq.forget.leaving import leavers_records, see_off
from khipumaq.forget.matching import TextMatcher
from khipumaq.model import NOTE, Batch, Order, Tombstone
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.results import Answer, Upload
from khipumaq.slices import slices
from khipumaq.store.fleet import open_fleet
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import all_counted, counted

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet, Reader

_SESSIONS_PER_PUT = 10
_NAMED = 3


@dataclass(frozen=True)
class ForgetRequest:
    """What to forget. Exactly one field is set."""

    session: str | None = None
    project: str | None = None
    matcher: TextMatcher | None = None
    # The sessions of orders that the fleet store has lost.
    renew: bool = False
    # All that is one person's, or from one host, or both.
    person: str | None = None
    host: str | None = None

    @property
    def is_of_leaver(self) -> bool:
        return self.person is not None or self.host is not None


class ForgetResult(Answer):
    sessions: list[ListedSession]
    notes: list[str]
    claims: list[str]
    everywhere: bool
    fleet: Upload | None = None


def forget_sessions(
    settings: Settings,
    local: SqliteStore,
    administered: "Fleet | None",
    request: ForgetRequest,
    rules: Viewer,
    confirm: Callable[[ForgetResult, bool], None],
    progress: Progress,
) -> ForgetResult:
    """Choose the sessions and remove them: on every machine, given the administrator's login.

    `confirm` is shown what would go, and raises if it is not to. It is told whether the text is so
    common that it is likely a word of the transcripts' format or of a path.
    """
    chooser = Chooser([local, *administered.stores] if administered else [local])
    choice = _choose(chooser, request, local, administered, settings, rules, progress)
    notices = _other_cases(chooser, choice, progress)
    notices += _caveats(request, choice, settings, administered is not None)
    is_held = choice.notes or any(map(chooser.is_held, choice.sessions))
    if not administered and request.session and not is_held:
        choice, notices = Choice(), [Notice("forget", "That session has been forgotten already.")]
    answer = ForgetResult(
        sessions=list(chooser.described(choice, rules)),
        notes=[note.id for note in choice.notes],
        claims=sorted(choice.claim_ids),
        everywhere=administered is not None,
    )
    if choice.sessions or choice.notes or choice.claim_ids:
        confirm(answer, chooser.is_most(len(choice.sessions)) and request.matcher is not None)
        if administered:
            answer.notices = _order(choice, chooser, local, administered, settings)
        else:
            answer.notices = forget_own(choice, local, settings)
        if administered and request.is_of_leaver:
            answer.notices += see_off(administered, request.person, request.host)
    answer.notices += notices
    return answer


def _choose(
    chooser: Chooser,
    request: ForgetRequest,
    local: SqliteStore,
    administered: "Fleet | None",
    settings: Settings,
    rules: Viewer,
    progress: Progress,
) -> Choice:
    if request.matcher:
        choice = chooser.matching(request.matcher, progress)
        ledgers = [OwnLedger(settings.dirs).read()]
        ledgers += [SharedLedger(administered.values).read()] if administered else []
        choice.claim_ids = claims_holding(request.matcher, ledgers)
        return choice
    if request.project is not None:
        return chooser.project(request.project, rules)
    if request.is_of_leaver:
        return leavers_records(chooser, request.person, request.host, administered)
    if request.session and request.session.strip().startswith(f"{NOTE}:"):
        return chooser.note(request.session.strip().removeprefix(f"{NOTE}:"))
    forgotten = local.outbox.tombstoned()
    advice = "`khipumaq sessions` lists them."
    if administered:
        from khipumaq.forget.orders import sessions_without_orders

        if request.renew:
            return Choice(dict.fromkeys(sessions_without_orders(local, administered), ""))
        forgotten |= {order.session_id for order in administered.orders()} - {""}
        forgotten.update(*(store.tombstoned() for store in administered.stores))
    elif settings.database_section:
        advice = "This covers this machine's sessions only; another's takes --everywhere."
    return chooser.session(request.session or "", forgotten, advice)


def _other_cases(chooser: Chooser, choice: Choice, progress: Progress) -> list[Notice]:
    """Return a notice if the text also occurs in another case, which a search would still find."""
    if not choice.matcher or choice.matcher.ignores_case:
        return []
    wider = chooser.matching(TextMatcher(choice.matcher.text, ignore_case=True), progress)
    more = {
        "more session": len(wider.sessions.keys() - choice.sessions),
        "more note": len(wider.notes) - len(choice.notes),
    }
    amount = all_counted(more)
    return [Notice("forget", f"With --ignore-case, the text is in {amount}.")] if amount else []


def _caveats(
    request: ForgetRequest, choice: Choice, settings: Settings, everywhere: bool
) -> list[Notice]:
    notices = []
    if (matcher := request.matcher) and Redactor(settings).text(matcher.text) != matcher.text:
        notices.append(
            Notice("forget", "That text is of a kind that is redacted before it is stored.")
        )
    if not request.session and settings.database_section and not everywhere:
        notices.append(
            Notice(
                "forget", "Other machines' sessions were not looked at. --everywhere covers them."
            )
        )
    if request.project is not None:
        notices.append(
            Notice(
                "forget",
                "The project's notes stay. To keep out its later sessions, add it to `exclude` in"
                f" {settings.dirs.config_file}.",
            )
        )
    if choice.sessions:
        notices.append(
            Notice(
                "forget",
                "The clients' own files are not touched, and neither are snapshots or off-site"
                " backups.",
            )
        )
    return notices


def forget_own(choice: Choice, local: SqliteStore, settings: Settings) -> list[Notice]:
    sources: dict[str, set[str]] = {each: set() for each in choice.sessions}
    found = [(each, chain.origin) for chain in local.chains() for each in chain.session_ids]
    found += ((s.session_id, s.origin) for s in map(local.session, sources) if s)
    for session_id, origin in found:
        # Another person's came from a snapshot, and another machine may have sent it first.
        if session_id in sources and origin.person == settings.person:
            sources[session_id].add(origin.fingerprint())
    now = times.stamp(times.now())
    tombstones = [Tombstone(each, now, tuple(sorted(own))) for each, own in sources.items()]
    batch = Batch(tombstones=tombstones, cards=[note.emptied() for note in choice.notes])
    purge.erase_claims(local, settings.dirs, choice.claim_ids)
    notices = purge.erase(local, settings.dirs, batch, choice.holds)
    # The push that follows reports a failure.
    with suppress(ConfigError, FleetError):
        if database := settings.database():
            with open_fleet(database) as fleet:
                notices += _copies_elsewhere(fleet.reader(), local, sources) + old_collections(
                    fleet
                )
    return notices


def _copies_elsewhere(
    fleet: "Reader", local: SqliteStore, sources: dict[str, set[str]]
) -> list[Notice]:
    """Return notices about other machines' copies.

    Call it before the tombstones remove the evidence.
    """
    chooser = Chooser([fleet], near=relatives(fleet, sources))
    forks = chooser.forks_of(sources)
    held = {
        (session_id, chain.origin.host)
        for chain in chooser.chains()
        for session_id in chain.session_ids
        if session_id in forks and not local.session(session_id)
        if chain.origin.fingerprint() not in sources.get(session_id, ())
    }
    notices = [
        Notice(
            "forget",
            f"The machine {host} has {'its own copy' if session_id in sources else 'a fork'}, which"
            f" stays. The administrator can run `khipumaq forget {session_id} --everywhere`.",
        )
        for session_id, host in sorted(held)[:_NAMED]
    ]
    more = Notice(
        "forget", f"Other machines have {counted(len(held) - _NAMED, 'more such session')}."
    )
    return notices + [more] * (len(held) > _NAMED)


def _order(
    choice: Choice, chooser: Chooser, local: SqliteStore, fleet: "Fleet", settings: Settings
) -> list[Notice]:
    from khipumaq.forget.orders import apply_orders, withdraw_claims

    now = times.stamp(times.now())
    holders, emptied = chooser.holders(), [note.emptied() for note in choice.notes]
    notes = {
        store: {c.id for c in store.cards(NOTE, [n.id for n in emptied])} for store in fleet.stores
    }
    others = [store for store in fleet.stores if choice.only_in and store not in choice.only_in]
    # An order holds for everyone, so none is given for what a leaver has only a copy of.
    staying = {name for name in choice.sessions if any(s in others for s in holders.get(name, ()))}
    staying.update(*(notes[store] for store in others))
    orders = [Order(now, session_id=each) for each in choice.sessions if each not in staying]
    orders += (Order(now, note_id=note.id) for note in emptied if note.id not in staying)
    orders += (Order(now, claim_id=each) for each in choice.claim_ids)
    # First, so that wherever this stops, the next sweep of any machine finishes it.
    fleet.give_orders(orders)
    notices = apply_orders(local, settings.dirs, orders, choice.holds)
    withdraw_claims(local, fleet)
    for store in (each for each in fleet.stores if each not in others):
        held = [name for name in choice.sessions if store in holders.get(name, ())]
        for some in slices(held, _SESSIONS_PER_PUT):
            store.put(Batch(tombstones=[Tombstone(each, now, ordered=True) for each in some]))
        store.put(Batch(cards=[note for note in emptied if note.id in notes[store]]))
        if store.changed:
            store.remove_unused_origins()
    for store in fleet.stores:
        store.settle()
    return [
        *notices,
        Notice("forget", "Each other machine does the same at its next sweep."),
        *old_collections(fleet),
    ]


def old_collections(fleet: "Fleet") -> list[Notice]:
    notice = Notice(
        "forget",
        "The database still has khipumaq 0.1's collections, which are never changed and may hold"
        " the same. Drop them once they are imported.",
    )
    return [notice] if fleet.count_old_episodes() else []
