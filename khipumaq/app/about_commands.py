"""How a project is tested and built, for `about`: the commands that worked in its sessions."""

import posixpath
import shlex
from functools import partial

from msgspec import structs

from khipumaq.app.asking import Question
from khipumaq.app.visibility import Visible
from khipumaq.brief.handover import Handover
from khipumaq.insight import commands
from khipumaq.insight.recipes import PURPOSES, Recipe, merged, whole_first, words_of
from khipumaq.model import Origin
from khipumaq.results import Result
from khipumaq.search.query import STOP_WORDS
from khipumaq.store.cards import HANDOVER, unpacked
from khipumaq.store.protocol import Filter
from khipumaq.store.terms import WORD, Analyzer

_SESSIONS = 200
_LISTED = 8
_MAX_WORDS = 4
# What people call each purpose.
_CALLED = {
    "build": "build compile",
    "test": "test testing suite spec unit",
    "lint": "lint linter linting",
    "types": "types type check typecheck typechecking",
}
# These ask how something is run, and not what.
_ASKING = frozenset(["run", "running", "command", "commands", "project", "repo", "here", "locally"])


class WorkingCommand(Result):
    """`recall` reads its last success as `key#step`."""

    project: str
    # `build`, `test`, `lint` or `types`. None for another command.
    purpose: str | None
    command: str
    # Relative to the top of the checkout, or else to its session's folder.
    folder: str
    times: int
    ts: str
    key: str
    step: int

    @property
    def typed(self) -> str:
        return f"cd {shlex.quote(self.folder)} && {self.command}" if self.folder else self.command


def working_commands(
    question: Question, store: Visible, where: Filter, subject: str, files: list[str]
) -> list[WorkingCommand]:
    """Return the commands that the subject names, by their purpose, program or `files`."""
    analyzer = question.claims.analyzer
    said = [found[0] for found in WORD.finditer(subject.lower()) if found[0] not in STOP_WORDS]
    asked = set(analyzer.terms(" ".join(word for word in said if word not in _ASKING)))
    if not where.projects or len(asked) > _MAX_WORDS or not (asked or "commands" in said):
        return []
    purposes = [each for each in PURPOSES if asked & set(analyzer.terms(_CALLED[each]))]
    named = asked - set(analyzer.terms(" ".join(_CALLED[each] for each in purposes)))
    groups = []
    for project, recipes in _recipes(question, store, where).items():
        found = [each for each in merged(recipes) if _is_named(each, named, purposes, analyzer)]
        # `push.go` is not every `go` command with "push".
        found = [e for e in found if all(posixpath.basename(f) in e.command for f in files)]
        for_each = (whole_first(found, purpose) for purpose in (*PURPOSES, ""))
        groups += [(project, group) for group in for_each if group]
    return [
        WorkingCommand(project, each.purpose or None, *structs.astuple(each)[1:])
        for project, group in groups[:_LISTED]
        for each in group[: max(1, _LISTED // len(groups))]
    ]


def _is_named(recipe: Recipe, named: set[str], purposes: list[str], analyzer: Analyzer) -> bool:
    """Whether it has the purpose and the words. Without a purpose, one must be of its program."""
    if purposes and recipe.purpose not in purposes:
        return False
    if not named <= set(analyzer.index_text(f"{recipe.folder} {recipe.command}").split()):
        return False
    if purposes or not named:
        return True
    words = words_of(recipe)
    # A script is named by its file, and a wrapper such as `uv` by the line's first word.
    script = words[1:2] if commands.is_interpreter(words) else ()
    programs = " ".join([commands.name(words), recipe.command.split()[0], *script])
    return not named.isdisjoint(analyzer.terms(programs))


def _recipes(question: Question, store: Visible, where: Filter) -> dict[str, list[Recipe]]:
    """Return those of the latest sessions, by project."""
    found: dict[str, list[Recipe]] = {}
    latest, known = (
        partial(store.sessions, where, _SESSIONS),
        partial(store.card_versions, HANDOVER, where),
    )
    store.together([latest, known])
    versions = known()
    ids = [session.session_id for session, _ in latest() if session.session_id in versions]
    for card, handover in unpacked(store.cards(HANDOVER, ids), Handover):
        start = _below_top(card.origin, question)
        found.setdefault(question.projects.label(card.origin), []).extend(
            structs.replace(recipe, folder=posixpath.join(start, recipe.folder).rstrip("/"))
            for recipe in handover.recipes
        )
    return found


def _below_top(origin: Origin, question: Question) -> str:
    """Return the folder of the caller's checkout in which a session began, if it was one."""
    top = question.checkout.top
    below = origin.cwd.removeprefix(f"{top}/")
    is_inside = question.checkout.is_repository and below != origin.cwd
    return (
        below
        if is_inside and (top / below).is_dir() and not (top / below / ".git").exists()
        else ""
    )
