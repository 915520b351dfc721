"""Writes notes and claims into the checkout, for those who cannot reach the store."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from khipumaq import times
from khipumaq.claims.claims import Claims, others_claims
from khipumaq.errors import KhipumaqError
from khipumaq.model import Card
from khipumaq.notes import notes
from khipumaq.notes.notes import Notes
from khipumaq.notices import Notice
from khipumaq.repo import decisions, locations
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.decisions import Item, public
from khipumaq.repo.repository import Repository
from khipumaq.results import Answer
from khipumaq.system.files import AtomicFile


class Exported(Answer):
    file: str
    notes: int
    claims: int
    changed: bool


def export(checkout: Checkout, kept: Notes, claims: Claims, now: datetime) -> Exported:
    """Write the project's notes and claims to its file.

    Items that this store does not know are a teammate's, and stay.
    """
    path = checkout.top / locations.EXPORTED
    old_text = decisions.text_in(checkout.top)
    if old_text.strip() and not decisions.is_ours(old_text):
        raise KhipumaqError(
            f"{path} was not written by khipumaq, and was left as it is. Move it, say to"
            " docs/decisions.md, where `about` reads it too."
        )
    old_items, by_hand = decisions.items_in(old_text)
    known = kept.known([item.id for item in old_items])
    items = [item for item in old_items if item.kind == "note" and item.id not in known]
    cards = kept.of_project()
    open_cards = [card for card in cards if not checkout.privacy.is_local_only(card.origin)]
    items += [*others_claims(old_items, claims, now), *_own_items(checkout, open_cards, claims)]
    # An item keeps the day that it was first exported with, or each time zone would rewrite it.
    days = {item.id: item.day for item in old_items}
    items = [item._replace(day=days.get(item.id, item.day)) for item in items]
    text = decisions.render(items, by_hand)
    if text != old_text:
        _write(checkout.top, text)
    notices = []
    if open_cards != cards or claims.public_claims() != claims.of(checkout.project):
        notices.append(
            Notice(
                "private", "Notes and claims that `local_only` keeps on this machine are left out."
            )
        )
    if Repository(checkout).is_invisible(locations.EXPORTED):
        notices.append(
            Notice(
                "note",
                f"Git ignores {locations.EXPORTED}, so no clone will have it. Change .gitignore.",
            )
        )
    return Exported(
        file=str(path),
        notes=sum(item.kind == "note" for item in items),
        claims=sum(item.kind == "claim" for item in items),
        changed=text != old_text,
        notices=notices,
    )


def _own_items(checkout: Checkout, cards: list[Card], claims: Claims) -> Iterator[Item]:
    for card in cards:
        said = notes.body(card)
        if card.version == notes.CURRENT and not said.private:
            text = public(said.text, checkout, said.top)
            yield Item(times.local_day(card.ts), "note", card.id, card.origin.person, text)
    for claim in claims.public_claims():
        text = public(claim.subject, checkout)
        yield Item(times.local_day(claim.since), "claim", claim.id, claim.holder.person, text)


def _write(top: Path, text: str) -> None:
    path = Path(os.path.realpath(top / locations.EXPORTED))
    if not path.is_relative_to(top):
        raise KhipumaqError(
            f"{top / locations.EXPORTED} leads out of the checkout. Remove the link."
        )
    # A link that came with the repository must not choose a file that git or Python runs.
    if path != top / locations.EXPORTED and not locations.real_path(top, locations.EXPORTED):
        raise KhipumaqError(f"{top / locations.EXPORTED} leads to no document. Remove the link.")
    path.parent.mkdir(exist_ok=True)
    with AtomicFile(path, mode=0o666) as new:
        new.file.write(text.encode())
        new.commit()
