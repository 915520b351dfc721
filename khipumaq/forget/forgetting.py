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
from khipumaq.forget.choosing import Choice, Chooser, ListedSession, Viewer, claims_holding
from khipumaq.forget.matching import TextMatcher
from khipumaq.model import Batch, Order, Tombstone
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.results import Answer, Upload
from khipumaq.store.fleet import open_fleet
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import all_counted, counted

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore

_NAMED = 3


@dataclass(frozen=True)
class ForgetRequest:
    """What to forget. Exactly one field is set."""

    session: str | None = None
    project: str | None = None
    matcher: TextMatcher | None = None
    # The sessions of orders that the fleet store has lost.
    renew: bool = False


class ForgetResult(Answer):
    sessions: list[ListedSession]
    notes: list[str]
    claims: list[str]
    everywhere: bool
    fleet: Upload | None = None


def forget_sessions(
    settings: Settings,
    local: SqliteStore,
    administered: "ArangoStore | None",
    request: ForgetRequest,
    rules: Viewer,
    confirm: Callable[[ForgetResult, bool], None],
    progress: Progress,
) -> ForgetResult:
    """Choose the sessions and remove them: on every machine, given the administrator's login.

    `confirm` is shown what would go, and raises if it is not to. It is told whether the text is so
    common that it is likely a word of the transcripts' format or of a path.
    """
    chooser = Chooser([local, administered] if administered else [local])
    choice = _choose(chooser, request, local, administered, settings, rules, progress)
    notices = _other_cases(chooser, choice, progress)
    notices += _caveats(request, choice, settings, administered is not None)
    if not administered and request.session and not any(map(chooser.is_held, choice.sessions)):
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
            answer.notices = _order(choice, local, administered, settings)
        else:
            answer.notices = forget_own(choice, local, settings)
    answer.notices += notices
    return answer


def _choose(
    chooser: Chooser,
    request: ForgetRequest,
    local: SqliteStore,
    administered: "ArangoStore | None",
    settings: Settings,
    rules: Viewer,
    progress: Progress,
) -> Choice:
    if request.matcher:
        choice = chooser.matching(request.matcher, progress)
        ledgers = [OwnLedger(settings.dirs).read()]
        ledgers += [SharedLedger(administered).read()] if administered else []
        choice.claim_ids = claims_holding(request.matcher, ledgers)
        return choice
    if request.project is not None:
        return chooser.project(request.project, rules)
    forgotten = local.outbox.tombstoned()
    advice = "`khipumaq sessions` lists them."
    if administered:
        from khipumaq.forget.orders import sessions_without_orders

        if request.renew:
            return Choice(dict.fromkeys(sessions_without_orders(local, administered), ""))
        forgotten |= administered.tombstoned()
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
        # Another person's came from a snapshot, and the fleet's copy of it is not this one's.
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
                notices += _copies_elsewhere(fleet, local, sources) + old_collections(fleet)
    return notices


def _copies_elsewhere(
    fleet: "ArangoStore", local: SqliteStore, sources: dict[str, set[str]]
) -> list[Notice]:
    """Return notices about other machines' copies.

    Call it before the tombstones remove the evidence.
    """
    forks = Chooser([fleet]).forks_of(sources)
    held = {
        (session_id, chain.origin.host)
        for chain in fleet.chains()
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
    choice: Choice, local: SqliteStore, fleet: "ArangoStore", settings: Settings
) -> list[Notice]:
    from khipumaq.forget.orders import apply_orders, withdraw_claims

    now = times.stamp(times.now())
    orders = [Order(now, session_id=each) for each in choice.sessions]
    orders += (Order(now, note_id=note.id) for note in choice.notes)
    orders += (Order(now, claim_id=each) for each in choice.claim_ids)
    # First, so that wherever this stops, the next sweep of any machine finishes it.
    fleet.give_orders(orders)
    notices = apply_orders(local, settings.dirs, orders, choice.holds)
    withdraw_claims(local, fleet)
    for session_id in choice.sessions:
        fleet.put(Batch(tombstones=[Tombstone(session_id, now, ordered=True)]))
    fleet.put(Batch(cards=[note.emptied() for note in choice.notes]))
    fleet.remove_unused_origins()
    fleet.settle()
    return [
        *notices,
        Notice("forget", "Each other machine does the same at its next sweep."),
        *old_collections(fleet),
    ]


def old_collections(fleet: "ArangoStore") -> list[Notice]:
    notice = Notice(
        "forget",
        "The database still has khipumaq 0.1's collections, which are never changed and may hold"
        " the same. Drop them once they are imported.",
    )
    return [notice] if fleet.count_old_episodes() else []
