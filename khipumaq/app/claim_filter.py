"""Removes from an answer whatever is on a subject that another agent has claimed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import structs

from khipumaq.claims.claims import Claims, claim_view, described, refusal
from khipumaq.claims.ledger import Claim
from khipumaq.claims.subjects import Subject, from_top, without_top
from khipumaq.errors import UsageError
from khipumaq.model import Episode
from khipumaq.notices import Notice
from khipumaq.results import QueryAnswer, Result, as_json
from khipumaq.search.filters import scope_name
from khipumaq.search.lookup import sessions_starting
from khipumaq.search.projects import Project
from khipumaq.search.query import MAX_QUERY_LENGTH
from khipumaq.search.results import Refused
from khipumaq.store.protocol import Readable
from khipumaq.text import ends

MAX_REASON = 500
_MAX_TOLD = 5
_MAX_FILES = 200
# These say where an item is from, and not what it is about.
_LABELS = frozenset(
    (
        *("kind", "key", "session_id", "project", "host", "client", "person", "machine_id"),
        *("source_file", "cwd", "branch", "model", "found_in", "tool", "projects"),
    )
)


class ClaimFilter:
    """Withholds what is on a claimed subject from one answer.

    A person, or an agent with a reason, is told of the claims and answered all the same.
    """

    def __init__(
        self,
        claims: Claims,
        question: str,
        scope: str | None,
        override_reason: str,
        for_newcomer: bool = False,
    ) -> None:
        """With `for_newcomer`, answer an agent that holds no claim, whoever the caller is."""
        if len(override_reason) > MAX_REASON:
            raise UsageError(f"`override_reason` is over {MAX_REASON} characters. Shorten it.")
        checkout = claims.checkout
        self._claims, self._reason = claims, override_reason.strip()
        self._joins = checkout.settings.joins
        self._is_agent = bool(checkout.caller.connection)
        self.may_bypass = not for_newcomer and (not self._is_agent or bool(self._reason))
        others = [c for c in claims.live if not (self._is_agent and claims.is_mine(c))]
        self._subjects = {claim: claims.subject(claim) for claim in others}
        self._asked: list[Claim] = []
        self._met: dict[Claim, None] = {}
        if others and question.strip():
            text = from_top(ends(question, MAX_QUERY_LENGTH), checkout.folder, checkout.top)
            asked = Subject(text, claims.analyzer)
            self._asked = [claim for claim in others if self._subjects[claim].is_asked_by(asked)]
        # A question is refused even where nothing would have been found.
        name = scope_name(scope)
        self._note_and_hide(
            claim
            for claim in self._asked
            if (
                claim.project.is_called(name, self._joins)
                if name
                else checkout.is_of(claim.project)
            )
        )

    def __bool__(self) -> bool:
        """Whether there is any claim to mind."""
        return bool(self._subjects)

    @property
    def has_asked(self) -> bool:
        return bool(self._asked)

    @property
    def has_withheld(self) -> bool:
        return bool(self._met) and not self.may_bypass

    def has_claims_in(self, project: Project) -> bool:
        return any(claim.project.same_as(project, self._joins) for claim in self._subjects)

    def is_asked(self, project: Project) -> bool:
        """Whether the question itself is on a subject that is claimed in this project."""
        return any(claim.project.same_as(project, self._joins) for claim in self._asked)

    def hides(self, project: Project, text: str, paths: Iterable[str] = ()) -> bool:
        paths = list(paths)
        return self._note_and_hide(
            claim
            for claim, subject in self._subjects.items()
            if claim.project.same_as(project, self._joins)
            and (claim in self._asked or subject.covers(text, paths))
        )

    def hides_entry(self, project: Project, text: str, files: Sequence[str]) -> bool:
        """Whether a rule, note or commit is on a claimed subject.

        `files` are the one that it is in, or those that a commit changed. A commit that changed
        much else besides is not about the claimed files.
        """
        files = files[:_MAX_FILES]
        mostly = (
            claim
            for claim, subject in self._subjects.items()
            if claim.project.same_as(project, self._joins)
            and 2 * sum(map(subject.covers_file, files)) > len(files)
        )
        return self._note_and_hide(mostly) | self.hides(project, text)

    def hides_episode(self, episode: Episode, shown: str = "") -> bool:
        """Whether the episode's words or actions are on a claimed subject.

        Tool output does not count.
        """
        if not self:
            return False
        origin, checkout = episode.origin, self._claims.checkout
        said = [shown, episode.user_message, episode.response, episode.reasoning]
        for step in episode.steps:
            # What khipumaq itself answered then is on record in the step.
            said += [step.command, step.edit, step.output if step.recalled else ""]
        paths = (
            without_top(path, origin, checkout) for step in episode.steps for path in step.paths
        )
        return self.hides(Project.of(origin), without_top("\n".join(said), origin, checkout), paths)

    def apply(self, answer: QueryAnswer, store: Readable) -> None:
        """Take what is on a claimed subject out of the answer's lists, and tell of those claims."""
        if not self:
            return
        self._sift(
            answer, store, self._project_of(as_json(answer), store, self._claims.checkout.project)
        )
        if not (met := list(self._met)):
            return
        told = met[:_MAX_TOLD]
        if not self.may_bypass:
            answer.withheld = [claim_view(claim) for claim in told]
            is_all = isinstance(answer, Refused)
            texts = [refusal(claim, claim in self._asked or is_all) for claim in told]
        elif self._is_agent:
            self._claims.record_override(met, self._claims.checkout.cleaned(self._reason))
            texts = [f"Your override is recorded. {described(claim)}." for claim in told]
        else:
            texts = [f"{described(claim)}. Other agents get no answer on it." for claim in told]
        answer.notices = [*(Notice("claim", text) for text in texts), *answer.notices]

    def _note_and_hide(self, claims: Iterable[Claim]) -> bool:
        """Remember these claims for the notices, and return whether they hide an item."""
        met = dict.fromkeys(claims)
        self._met |= met
        return bool(met) and not self.may_bypass

    def _sift(self, result: Result, store: Readable, project: Project) -> None:
        """Remove the claimed items from a result.

        One with an episode's `key` is judged by that episode, and any other by its text.
        """
        for value in structs.astuple(result):
            if isinstance(value, Result):
                self._sift(value, store, project)
            elif isinstance(value, list) and all(
                isinstance(v, Result) and v.is_claimable for v in value
            ):
                items = as_json(value)
                episodes = store.get([item["key"] for item in items if "key" in item])
                value[:] = [
                    each
                    for each, item in zip(value, items, strict=True)
                    if not self._hides_item(item, episodes.get(item.get("key")), store, project)
                ]

    def _hides_item(
        self, item: dict[str, Any], episode: Episode | None, store: Readable, project: Project
    ) -> bool:
        text = "\n".join(_texts(item))
        if episode:
            return self.hides_episode(episode, text)
        # A cluster, a bridge or a gap is of several projects.
        parts = [p if isinstance(p, dict) else {"project": p} for p in item.get("projects", ())]
        hidden = [self.hides(self._project_of(p, store, project), text) for p in parts or [item]]
        return any(hidden)

    def _project_of(self, item: dict[str, Any], store: Readable, otherwise: Project) -> Project:
        if isinstance(label := item.get("project"), str):
            named = (
                claim.project
                for claim in self._subjects
                if claim.project.is_called(label, self._joins)
            )
            return next(named, Project(label))
        if isinstance(session_id := item.get("session_id"), str) and session_id:
            for session, _ in sessions_starting(store, session_id):
                return Project.of(session.origin)
        return otherwise


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, each in value.items():
            # What a command printed is not what the step was about.
            if name not in _LABELS and name != "output":
                yield from _texts(each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)
