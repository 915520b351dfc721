"""What each project is called: its name, qualified only where two repositories share one."""

import difflib
from collections.abc import Iterable, Sequence

from khipumaq.model import Origin

_Pair = tuple[str, str]


class Projects:
    def __init__(self, origins: Sequence[Origin]) -> None:
        self._labels: dict[_Pair, str] = {}
        namesakes: dict[str, list[Origin]] = {}
        for origin in origins:
            namesakes.setdefault(origin.project, []).append(origin)
        for name, sharing in namesakes.items():
            self._labels |= {(name, origin.repository): name for origin in sharing}
            groups = _same_repositories(sharing)
            short = [min(group).partition("/")[2] for group in groups]
            for group, label in zip(groups, short, strict=True) if len(groups) > 1 else ():
                distinct = "/" in label and short.count(label) == 1
                self._labels |= {(name, r): label if distinct else min(group) for r in group}
        self._old_labels: dict[str, set[_Pair]] = {}
        self._join_imported(origins)

    def _join_imported(self, origins: Sequence[Origin]) -> None:
        """What khipumaq 0.1 labelled alike is one project, where transcripts tell which."""
        for origin in origins:
            if origin.old_label:
                pair = (origin.project, origin.repository)
                self._old_labels.setdefault(origin.old_label, set()).add(pair)
        swept = {(origin.project, origin.repository) for origin in origins if not origin.imported}
        for pairs in self._old_labels.values():
            if len(labels := {self._labels[pair] for pair in pairs & swept}) == 1:
                self._labels |= dict.fromkeys(pairs - swept, labels.pop())

    def label(self, origin: Origin) -> str:
        return self._labels.get((origin.project, origin.repository), origin.project)

    def named(self, scope: str) -> tuple[_Pair, ...]:
        """The projects that a name means, in its own case if there are any. A bare name covers
        all that share it, and a label of khipumaq 0.1 all that it was given to."""
        for same in (str, str.casefold):
            olds = (pairs for old, pairs in self._old_labels.items() if same(old) == same(scope))
            once_called = {self._labels[pair] for pairs in olds for pair in pairs}
            found = tuple(
                pair
                for pair, label in self._labels.items()
                if label in once_called
                or same(scope) in map(same, (label, *pair, pair[1].partition("/")[2]))
            )
            if found:
                return found
        return ()

    @property
    def names(self) -> set[str]:
        return set(self._labels.values())


def _same_repositories(origins: list[Origin]) -> list[set[str]]:
    """Remotes that one folder has had are one repository, renamed or forked."""
    by_folder: dict[_Pair, set[str]] = {}
    for origin in origins:
        if origin.repository:
            by_folder.setdefault((origin.host, origin.cwd), set()).add(origin.repository)
    groups: list[set[str]] = []
    for remotes in by_folder.values():
        spellings = set(map(str.casefold, remotes))
        joined = [group for group in groups if spellings.intersection(map(str.casefold, group))]
        groups = [group for group in groups if group not in joined] + [remotes.union(*joined)]
    return groups


def nearest_names(wanted: str, names: Iterable[str], limit: int = 5) -> list[str]:
    def likeness(name: str) -> float:
        a, b = wanted.casefold(), name.casefold()
        return difflib.SequenceMatcher(None, a[:100], b).ratio() + (a in b or b in a)

    ordered = sorted(sorted(names), key=likeness, reverse=True)[:limit]
    return [name for name in ordered if likeness(name) >= 0.5] or ordered
