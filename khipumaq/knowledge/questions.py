"""The questions, as they are put from inside a project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from khipumaq.errors import UsageError
from khipumaq.knowledge import excerpts, hits
from khipumaq.knowledge.asker import Asker, Project, Whereabouts, scope_name
from khipumaq.knowledge.brief import GROUPS, brief
from khipumaq.knowledge.entries import Wanted
from khipumaq.knowledge.gate import Gate
from khipumaq.knowledge.inquiry import KEY_KINDS, Inquiry, InScope
from khipumaq.knowledge.repository import READING_SECONDS
from khipumaq.knowledge.subjects import from_top
from khipumaq.model import RECORD_NOTE, Answer, Origin
from khipumaq.search import Criteria, Memory
from khipumaq.search.filters import ALL, read_period
from khipumaq.search.projects import Projects
from khipumaq.search.reach import Reach
from khipumaq.store.silence import SilenceMark
from khipumaq.text import encodable, one_line

MAX_SUBJECT = 1_000


@dataclass(frozen=True)
class Knowledge(Memory):
    """A `Memory` that also knows the asker's repository and the notes, and minds the claims."""

    asker: Asker = field(kw_only=True)
    override_reason: str = field(default="", kw_only=True)
    # How long a question may spend on reading the repository.
    reading_seconds: float = field(default=READING_SECONDS, kw_only=True)

    def about(self, subject: str, scope: str | None = None) -> Answer:
        subject = required_subject(subject)

        def question(reach: Reach) -> Answer:
            inquiry = self._inquiry(reach, subject)
            place = inquiry.place
            name = scope or (ALL if place.is_nowhere else None)
            in_scope = _scope(name, reach) if name else place.project.same_as
            inquiry.gate.aim_at(scope)
            words = from_top(subject, self.asker.folder, place.top)
            found = brief(inquiry, words, in_scope, self.reading_seconds)
            answer = inquiry.gate.finish(found)
            if not any(answer.get(group) for group in (*GROUPS, "withheld")):
                answer["notices"].append("Nothing is on record about it. `search` looks wider.")
                answer["notices"] += reach.withheld
            head = {"note": RECORD_NOTE, "subject": subject, "project": name or place.project.name}
            return head | answer

        return self._ask(question)

    def guard(self, question: str, answer: Answer, scope: str | None = None) -> Answer:
        """Any other tool's answer, without what others have claimed, and with notices of that.

        Objects are taken out of its lists. One with an episode's `key` is judged by that episode;
        another by its own text, in its `project`, its `session_id`'s, the answer's or the asker's.
        """

        def sifted(reach: Reach) -> Answer:
            gate = self._inquiry(reach, question).gate
            gate.aim_at(scope)
            gate.sift(answer, reach.store)
            # The answer has told already if the fleet store is away.
            return {"answer": gate.finish(answer), "notices": []}

        # Nor is it waited for twice.
        alone = SilenceMark(self.places).is_set()
        guarded: Answer = self._ask(sifted, alone=alone)["answer"]
        return guarded

    def _found(
        self,
        reach: Reach,
        query: str,
        criteria: Criteria,
        page: slice,
        weights: Mapping[str, float],
    ) -> Answer:
        inquiry = self._inquiry(reach, query)
        gate, in_scope = inquiry.gate, _scope(criteria.scope, reach)
        gate.aim_at(criteria.scope)
        words = from_top(query, self.asker.folder, inquiry.place.top) if "/" in query else query
        wanted = Wanted(words if "\n" not in query else query, inquiry.board.analyzer)
        if in_scope(inquiry.place.project):
            inquiry.read_repository(self.reading_seconds, wanted.paths)
        period = read_period(criteria, inquiry.now)
        passing = (
            each
            for each in inquiry.gather(wanted, in_scope)
            if hits.passes(each.entry, criteria, period) and inquiry.shown(each.entry)
        )
        found = list(islice(passing, hits.MAX_ENTRIES))

        def episodes(part: slice) -> Answer:
            return self._open_episodes(reach, gate, query, criteria, part, weights)

        answer = hits.merged(found, wanted, page, episodes)
        _hide_episodes(answer, reach, gate)
        answer["notices"] += inquiry.notices(is_about_files=False)
        return gate.finish(answer)

    def _open_episodes(
        self,
        reach: Reach,
        gate: Gate,
        query: str,
        criteria: Criteria,
        page: slice,
        weights: Mapping[str, float],
    ) -> Answer:
        """Where the query is on a claimed subject, the other projects fill the page."""

        def is_open(origin: Origin) -> bool:
            return not gate.is_asked(Project.of(origin))

        if gate.is_open or not gate.has_asked:
            return self._episodes(reach, query, criteria, page, weights)
        closed = self._episodes(
            reach, query, criteria, slice(0, 1), weights, lambda o: not is_open(o)
        )
        _hide_episodes(closed, reach, gate)
        answer = self._episodes(reach, query, criteria, page, weights, is_open)
        # Those would speak of the claimed project as one that the filters left out.
        answer["notices"] = [n for n in answer["notices"] if not n.startswith("Nothing matches")]
        return answer

    def _recalled(self, reach: Reach, key: str, context: int) -> Answer:
        inquiry = self._inquiry(reach, "")
        gate, key = inquiry.gate, encodable(key).strip()
        if key.startswith(KEY_KINDS):
            entry, notices = inquiry.entry(key, self.reading_seconds)
            answer = {"note": RECORD_NOTE, **excerpts.whole_item(entry), "notices": notices}
            is_hidden = not inquiry.shown(entry)
        else:
            answer = super()._recalled(reach, key, context)
            episodes = reach.store.get([answer["key"]]).values() if gate else ()
            is_hidden = any(gate.hides_episode(episode) for episode in episodes)
            sides: Answer = {side: answer[side] for side in ("before", "after") if side in answer}
            gate.sift(sides, reach.store)
            answer |= sides
        refused = {"note": RECORD_NOTE, "key": answer["key"], "notices": []}
        return gate.finish(refused if is_hidden else answer, is_all=is_hidden)

    def _inquiry(self, reach: Reach, question: str) -> Inquiry:
        place = Whereabouts(self.asker, reach.settings, reach.visibility.callers_private_places)
        return Inquiry(reach, place, self.clock(), encodable(question), self.override_reason)


def required_subject(subject: str) -> str:
    if not (subject := encodable(subject).strip()):
        raise UsageError("The subject is empty. Give a topic, a path or a symbol.")
    if len(subject) > MAX_SUBJECT:
        raise UsageError(
            f"The subject “{one_line(subject, 30)}” is over {MAX_SUBJECT:,} characters. Shorten it."
        )
    return subject


def _scope(scope: str | None, reach: Reach) -> InScope:
    """A project may have notes or a checkout, and no episode yet."""
    if not (name := scope_name(scope)):
        return lambda project: True
    named = [Project(*pair) for pair in Projects(reach.store.origins()).named(name)]
    return lambda project: project.is_called(name) or any(map(project.same_as, named))


def _hide_episodes(answer: Answer, reach: Reach, gate: Gate) -> None:
    if not gate:
        return
    episodes = reach.store.get([hit["key"] for hit in answer["hits"] if hit["kind"] == "episode"])
    kept = [
        hit
        for hit in answer["hits"]
        if not (hit["key"] in episodes and gate.hides_episode(episodes[hit["key"]], hit["snippet"]))
    ]
    answer["total"] -= len(answer["hits"]) - len(kept)
    answer["total_all"] = min(answer["total_all"], answer["total"])
    answer["hits"] = kept
