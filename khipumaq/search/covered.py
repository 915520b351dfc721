"""The part of this machine's store that a rule such as "local-only" covers."""

from collections.abc import Callable
from functools import cached_property

from khipumaq.model import Origin
from khipumaq.store.sqlite import SqliteStore


class Covered:
    """A session is covered from its start, or in part if it went to such a folder later."""

    def __init__(self, local: SqliteStore, covers: Callable[[Origin], bool]) -> None:
        self._local = local
        self.origins = tuple(filter(covers, local.own_origins()))
        # Those that are covered by where their sessions began.
        self.from_start = tuple(each for each in self.origins if covers(each.without_places()))

    @cached_property
    def parts(self) -> dict[str, set[str]]:
        """The keys of the covered episodes of each session that began elsewhere."""
        return self._local.parts_from(self.origins, self.from_start) if self.origins else {}

    @cached_property
    def keys(self) -> set[str]:
        return set().union(*self.parts.values())

    @cached_property
    def whole_sessions(self) -> tuple[str, ...]:
        """The sessions among `parts` of which nothing else is left."""
        members = self._local.members
        return tuple(i for i, keys in self.parts.items() if len(keys) == len(members(i)))
