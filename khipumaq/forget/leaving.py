"""`forget --person` and `--host`: all that someone who has left, or a machine, has stored."""

from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq.claims.ledger import Ledger, SharedLedger
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.forget.choosing import Choice, Chooser
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.store.local import Heartbeat
from khipumaq.store.protocol import Archived
from khipumaq.text import encodable, one_line

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet
    from khipumaq.store.arango.spaces import Person


def leavers_records(
    chooser: Chooser, name: str | None, host: str | None, fleet: "Fleet | None"
) -> Choice:
    """Choose by person, host or both. In the fleet store a person is known by their collections."""
    if not all(each is None or each.strip() for each in (name, host)):
        raise UsageError("The name is empty. `khipumaq fleet status` lists the people and hosts.")
    person = _person(fleet, name)
    owners: dict[Archived, Person | None] = (
        {s: fleet.owner_of(s) for s in fleet.stores} if fleet else {}
    )

    def is_meant(store: Archived, origin: Origin) -> bool:
        is_persons = owners.get(store) == person if person else _is_same(name, origin.person)
        return is_persons and _is_same(host, origin.host)

    choice = chooser.all_from(is_meant)
    if not (choice.sessions or choice.notes or person):
        where = "The fleet store has" if fleet else "This machine has"
        advice = "`khipumaq describe` lists them." if fleet else "--everywhere covers the others."
        raise NotFoundError(f"{where} nothing from `{one_line(name or host or '', 64)}`. {advice}")
    return choice


def see_off(fleet: "Fleet", name: str | None, host: str | None) -> list[Notice]:
    """Retire those machines for good, drop their claims, and name the logins that are left."""
    from khipumaq.store.arango.documents import HEARTBEAT

    def dismissed(beat: Heartbeat | None) -> Heartbeat | None:
        return beat and structs.replace(beat, retired=True, dismissed=True)

    person, beats = _person(fleet, name), list[Heartbeat]()
    for store in fleet.stores:
        owner = fleet.owner_of(store)
        if owner and store.space == owner.shared and person in (None, owner):
            for beat in (each for each in store.readable(HEARTBEAT) if _is_same(host, each.host)):
                store.update(HEARTBEAT, beat.store_id, dismissed)
                beats.append(beat)
    holders, users = {(beat.person, beat.host) for beat in beats}, {beat.user for beat in beats}

    def without_theirs(ledger: Ledger) -> Ledger:
        claims = (*ledger.claims, *ledger.ended)
        return ledger.dropping(
            {c.id for c in claims if (c.holder.person, c.holder.host) in holders}
        )

    SharedLedger(fleet.values).change(without_theirs)
    left = [
        login.user
        for login in fleet.directory.logins
        if login.person
        and (login.user in users or (person and not host and login.person == person.id))
    ]
    notice = Notice(
        "forget",
        f"These logins still work, so that their machines get the order: {', '.join(left)}. Then"
        " take them away with `khipumaq fleet remove-user`, or in the inventory.",
    )
    return [notice] if left else []


def _person(fleet: "Fleet | None", name: str | None) -> "Person | None":
    if not (fleet and name):
        return None
    if not (person := fleet.directory.named(name)):
        people = ", ".join(each.name for each in fleet.directory.people) or "none yet"
        raise NotFoundError(
            f"`{one_line(name, 64)}` is no person of this fleet. There are: {people}."
        )
    return person


def _is_same(given: str | None, stored: str) -> bool:
    return given is None or encodable(given).strip().casefold() == stored.casefold()
