"""Keeps a copy of the few cards of other machines that are needed without asking the fleet.

The cards are summed up in buckets here and there, and only a bucket whose sums differ is listed.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq import times
from khipumaq.config import Settings
from khipumaq.model import NOTE, Card
from khipumaq.semantic import failure_kind_of, kind_of, model_name
from khipumaq.slices import slices
from khipumaq.store.cards import BUCKETS, FAILURE, HANDOVER, HINTED, SUM_MODULUS, shared_kind
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.machine import Machine
from khipumaq.system.paths import Dirs

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet, Reader

_CARDS_PER_WRITE = 500


class Pull:
    """One kind of card. `sums` and `news` each take a request, or a part of one."""

    def __init__(
        self, local: SqliteStore, fleet: "Reader", machine: Machine, kind: str, as_marks: bool
    ) -> None:
        """With `as_marks`, only that each card exists is kept."""
        self._local, self._fleet, self._machine, self._kind = local, fleet, machine, kind
        self._tags = (HINTED,) if kind == FAILURE else ()
        self._kept_as = shared_kind(kind) if as_marks else kind

    @cached_property
    def sums(self) -> dict[int, tuple[int, int]]:
        return self._fleet.card_buckets(self._kind, self._tags, self._machine)

    @cached_property
    def news(self) -> tuple[dict[str, int], list[Card]]:
        """The versions in the buckets that differ, and the first of the cards that are new."""
        if not self._differing:
            return {}, []
        known = {i: v for i, v in self._here.items() if v % BUCKETS in self._differing}
        return self._fleet.cards_in_buckets(
            self._kind, self._tags, self._machine, self._differing, known, _CARDS_PER_WRITE
        )

    def finish(self) -> None:
        """Copy the fleet store's cards here, and drop those that it no longer has."""
        (there, first), local = self.news, self._local
        pulled = local.pulled(self._kept_as)
        looked_at = (i for i, version in pulled.items() if version % BUCKETS in self._differing)
        if gone := sorted(set(looked_at) - there.keys()):
            local.keep_pulled(self._kept_as, [], gone)
        own = local.card_versions(self._kept_as, EVERYTHING).keys() - pulled.keys() if there else ()
        wanted = {i for i, version in there.items() if i not in own and pulled.get(i) != version}
        self._keep([card for card in first if card.id in wanted])
        for some in slices(sorted(wanted - {card.id for card in first}), _CARDS_PER_WRITE):
            self._keep(list(self._fleet.cards(self._kind, some)))
            self._fleet.connection.refresh()

    def _keep(self, cards: list[Card]) -> None:
        if self._kept_as != self._kind:
            cards = [structs.replace(card, kind=self._kept_as, data=b"") for card in cards]
        if cards:
            self._local.keep_pulled(self._kept_as, cards)

    @cached_property
    def _here(self) -> dict[str, int]:
        """The versions of other machines' cards, be they pulled or derived from a snapshot."""
        versions = self._local.card_versions(self._kept_as, EVERYTHING, self._tags)
        return {
            card_id: version
            for card_id, version, origin in self._local.card_heads(self._kept_as)
            if card_id in versions and (origin.host, origin.machine_id) != self._machine
        }

    @cached_property
    def _differing(self) -> list[int]:
        sums: dict[int, tuple[int, int]] = {}
        for version in self._here.values():
            number, total = sums.get(version % BUCKETS, (0, 0))
            sums[version % BUCKETS] = number + 1, total + version % SUM_MODULUS
        return [each for each in range(BUCKETS) if sums.get(each) != self.sums.get(each)]


def pulls(
    local: SqliteStore, fleet: "PersonsFleet", settings: Settings, machine: Machine
) -> list[Pull]:
    """Return what hooks need, which read only the local store, and a search's vectors."""
    for_hooks = [FAILURE, *[HANDOVER] * settings.brief]
    model = model_name(settings)
    vectors = [kind_of(model), failure_kind_of(model)] if settings.semantic else []
    marked = [*for_hooks, NOTE] if settings.share else []
    return [
        *(Pull(local, fleet.own, machine, kind, False) for kind in for_hooks),
        *(Pull(local, fleet.reader(), machine, kind, False) for kind in vectors),
        *(Pull(local, fleet.shared, machine, kind, True) for kind in marked),
    ]


def note_pull(dirs: Dirs) -> None:
    with suppress(OSError):
        _mark(dirs).touch(0o600)


def last_pull(dirs: Dirs) -> str:
    """Return when the other machines' cards were last copied, or "" if they never were."""
    try:
        return times.read_time(_mark(dirs).stat().st_mtime)
    except OSError:
        return ""


def _mark(dirs: Dirs) -> Path:
    return dirs.state / "last-pull"
