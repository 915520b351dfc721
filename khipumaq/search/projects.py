"""What each project is called in answers, and which stored names are one project."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from khipumaq.config.entries import folded
from khipumaq.config.joins import Joins
from khipumaq.model import Origin
from khipumaq.text import regex

_Pair = tuple[str, str]

_FEW_WORDS = 4
# A name of one word may be an ordinary word, unless the question ends with "in" and it.
_MAY_BE_NAME = regex(r"(?<!\S)(\w+(?:-\w+)+)(?=[,?]?(?:\s|$))|\bin (\w+)(?=\??$)")


class Project(NamedTuple):
    name: str
    repository: str = ""

    @classmethod
    def of(cls, origin: Origin) -> "Project":
        return cls(origin.project, origin.repository)

    def same_as(self, other: "Project", joins: Joins) -> bool:
        """Whether both are one project.

        A clone of a folder has no remote that tells it from a namesake.
        """
        if (joined := joins.name_of(*self)) and joined == joins.name_of(*other):
            return True
        if self.repository and other.repository:
            return self.repository.casefold() == other.repository.casefold()
        return self.name.casefold() == other.name.casefold()

    def is_called(self, label: str, joins: Joins) -> bool:
        if (joined := joins.name_of(*self)) and joined == joins.name_of(label):
            return True
        names = (self.name, self.repository, self.repository.partition("/")[2])
        return label.casefold() in map(str.casefold, filter(None, names))


class Projects:
    def __init__(
        self,
        origins: Sequence[Origin],
        joins: Joins,
        colleagues: Collection[str] = (),
        own_name: str = "",
    ) -> None:
        """Take the names that a fleet has for the asker's colleagues, and for the asker."""
        self._colleagues, self.own_name = colleagues, own_name
        self._joins = joins
        self._labels: dict[_Pair, str] = {}
        namesakes: dict[str, list[Origin]] = {}
        for origin in origins:
            if joined := joins.name_of(*Project.of(origin)):
                self._labels[origin.project, origin.repository] = joined
            else:
                namesakes.setdefault(folded(origin.project), []).append(origin)
        for sharing in namesakes.values():
            # Of spellings that differ in case, a remote's is the surest.
            name = min(sharing, key=lambda origin: (not origin.repository, origin.project)).project
            pairs = {(origin.project, origin.repository) for origin in sharing}
            self._labels |= dict.fromkeys(pairs, name)
            groups = _same_repositories(sharing)
            short = [min(group).partition("/")[2] for group in groups]
            for group, label in zip(groups, short, strict=True) if len(groups) > 1 else ():
                distinct = "/" in label and short.count(label) == 1
                own = (pair for pair in pairs if pair[1] in group)
                self._labels |= dict.fromkeys(own, label if distinct else min(group))
        self._old_labels: dict[str, set[_Pair]] = {}
        self._join_imported(origins)

    def _join_imported(self, origins: Sequence[Origin]) -> None:
        """Join what khipumaq 0.1 labelled alike into one project, where transcripts tell which."""
        for origin in origins:
            if origin.old_label:
                pair = (origin.project, origin.repository)
                self._old_labels.setdefault(origin.old_label, set()).add(pair)
        swept = {(origin.project, origin.repository) for origin in origins if not origin.imported}
        for pairs in self._old_labels.values():
            if len(labels := {self._labels[pair] for pair in pairs & swept}) == 1:
                self._labels |= dict.fromkeys(pairs - swept, labels.pop())

    def label(self, origin: Origin) -> str:
        return self.label_of(Project.of(origin))

    def colleague(self, origin: Origin) -> str | UnsetType:
        return origin.person if origin.person in self._colleagues else UNSET

    def label_of(self, project: Project) -> str:
        return self._labels.get(project) or self._joins.name_of(*project) or project.name

    def named(self, scope: str) -> tuple[_Pair, ...]:
        """Return the projects that a name means, in whatever case.

        A bare name covers all that share it, and a label of khipumaq 0.1 all that it was given to.
        """
        wanted = folded(scope)
        olds = (pairs for old, pairs in self._old_labels.items() if folded(old) == wanted)
        labels = {self._joins.name_of(scope), *(self._labels[p] for pairs in olds for p in pairs)}
        found = [
            pair
            for pair, label in self._labels.items()
            if wanted in map(folded, (label, *pair, pair[1].partition("/")[2]))
        ]
        labels.update(self._joins.name_of(*pair) for pair in found)
        return tuple(p for p, label in self._labels.items() if p in found or label in labels)

    @property
    def names(self) -> set[str]:
        return set(self._labels.values())


def without_project(question: str, projects: Projects) -> tuple[str, tuple[_Pair, ...]]:
    """Take the name of a project out of a question, and return that project too.

    The name is in every path of the project, and so would only favour text that has paths.
    """
    is_sentence = len(question.split()) > _FEW_WORDS and not {'"', "\n"}.intersection(question)
    for found in _MAY_BE_NAME.finditer(question) if is_sentence else ():
        if named := projects.named(found[1] or found[2]):
            return question[: found.start()] + question[found.end() :], named
    return question, ()


def _same_repositories(origins: list[Origin]) -> list[set[str]]:
    """Group the remotes that one folder has had: they are one repository, renamed or forked."""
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


def likely_the_same(origins: Sequence[Origin], joins: Joins) -> list[_Pair]:
    """Return the pairs of names that may be one project, each with the name to keep first."""
    projects, by_sign = Projects(origins, joins), dict[object, set[str]]()
    with_remote = {projects.label(origin) for origin in origins if origin.repository}
    for origin in (each for each in origins if each.cwd):
        for sign in _signs(origin):
            by_sign.setdefault(sign, set()).add(projects.label(origin))
    pairs = {pair for labels in by_sign.values() for pair in combinations(sorted(labels), 2)}
    pairs.update(_siblings(origins, projects))
    # Two remotes of one name are told apart on purpose.
    return sorted(
        (second, first) if second in with_remote and first not in with_remote else (first, second)
        for first, second in pairs
        if "/" not in first + second
    )


def _signs(origin: Origin) -> Iterator[object]:
    """Yield what two names of one project have in common: their letters, or their folder."""
    yield re.sub(r"[\W_]", "", folded(origin.project)) or origin.project
    yield origin.host, origin.cwd


def _siblings(origins: Sequence[Origin], projects: Projects) -> Iterator[_Pair]:
    """Yield folders such as `shop.fix-tax` that have no remote, each after the `shop` beside it."""
    labels = {(origin.host, origin.cwd): projects.label(origin) for origin in origins}
    for origin in (each for each in origins if not each.repository):
        folder, label = PurePosixPath(origin.cwd), projects.label(origin)
        for found in re.finditer(r"(?<=\w)(?:\.|--|[-_](?:wt|worktree)\b|-?\d+$)", folder.name):
            main = labels.get((origin.host, str(folder.parent / folder.name[: found.start()])))
            if main and main != label:
                yield main, label
