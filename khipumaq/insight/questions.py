"""The questions of this package, as the front ends ask them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq import times
from khipumaq.config import Places
from khipumaq.errors import UsageError
from khipumaq.insight import predict, seen, views
from khipumaq.insight.signature import signature_of
from khipumaq.model import RECORD_NOTE, Answer, Episode, Session
from khipumaq.search import lookup
from khipumaq.search.caller import UNKNOWN, Caller
from khipumaq.search.filters import Criteria, UnknownNameError, read_filter, read_period
from khipumaq.search.find import lens_weights
from khipumaq.search.memory import page_of, require_range
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Projects
from khipumaq.search.reach import USUAL_SECONDS, Reach, ask
from khipumaq.search.views import session_view
from khipumaq.search.words import readable_words
from khipumaq.store.protocol import Filter, Readable
from khipumaq.text import counted, encodable

if TYPE_CHECKING:
    from khipumaq.insight.reworded import Reworded
    from khipumaq.insight.space import Space

# Of more sessions, the latest are compared.
MAX_SESSIONS = 20_000
MAX_EXAMPLES = 20

_Question = Callable[[Reach, Filter, Projects], Answer]


@dataclass(frozen=True)
class Insight:
    """Reads only. Settings and stores are opened for each question, so a change is seen."""

    places: Places
    clock: Callable[[], datetime] = times.now
    seconds: float = USUAL_SECONDS
    caller: Caller = UNKNOWN

    def seen_error(
        self, text: str, criteria: Criteria, limit: int = 5, by_meaning: bool = True
    ) -> Answer:
        require_range("limit", limit, 1, 100)
        if not (text := encodable(text)).strip():
            raise UsageError("The error is empty. Give the text that the command printed.")

        def question(reach: Reach, where: Filter, projects: Projects) -> Answer:
            # What is stored was redacted, and only hashes of parts of this are looked up.
            redacted, store = reach.visibility.redactor.text(text), reach.store_for(where)
            asked = signature_of(redacted)
            found: list[seen.Seen | Reworded] = [*seen.seen_before(store, asked, where)]
            notices = [] if asked.telling else [views.NO_CAUSE]
            if by_meaning and reach.settings.semantic and asked.lines:
                from khipumaq.insight.reworded import reworded

                more, notices = reworded(store, reach.settings, redacted, asked, where)
                by_words = {each.card.id for each in found}
                found += (each for each in more if each.card.id not in by_words)
            return {
                "total": len(found),
                "matches": [views.match_view(each, projects) for each in found[:limit]],
                "notices": notices,
            }

        return {"note": RECORD_NOTE} | self._ask(criteria, question, {"total": 0, "matches": []})

    def similar(
        self,
        like: Sequence[str],
        unlike: Sequence[str],
        criteria: Criteria,
        limit: int = 50,
        offset: int = 0,
        lenses: Mapping[str, float] | None = None,
    ) -> Answer:
        from khipumaq.insight.similar import neighbours

        page = page_of(limit, offset)
        if len(like) + len(unlike) > MAX_EXAMPLES:
            raise UsageError(f"Give at most {MAX_EXAMPLES} sessions to compare with.")
        weights = lens_weights(lenses or {})

        def question(reach: Reach, where: Filter, projects: Projects) -> Answer:
            near, far = (_named(reach.store, ids) for ids in (like, unlike))
            if both := near.keys() & far.keys():
                raise UsageError(
                    f"The session {min(both)} is given as both like and unlike. Choose."
                )
            latest, notices = _latest(reach.store, where, MAX_SESSIONS)
            rows = list(({row[0].session_id: row for row in latest} | near | far).values())
            row_of = {session.session_id: number for number, (session, _) in enumerate(rows)}
            space, more = self._gather(reach, [session for session, _ in rows], where, weights)
            found = neighbours(space, [row_of[i] for i in near], [row_of[i] for i in far])
            return {
                "total": len(found),
                "next_offset": page.stop if found[page.stop :] else None,
                "sessions": [views.neighbour_view(n, *rows[n.row], projects) for n in found[page]],
                "notices": notices + more,
            }

        nothing: Answer = {"total": 0, "next_offset": None, "sessions": []}
        return self._ask(criteria, question, nothing, [*like, *unlike])

    def predict(
        self,
        session_id: str,
        criteria: Criteria,
        turns: int = 2,
        horizon: int = 1,
        neighbours: int = 30,
        limit: int = 5,
        at: str | None = None,
    ) -> Answer:
        require_range("turns", turns, 1, 10)
        require_range("horizon", horizon, 1, 10)
        require_range("neighbours", neighbours, 1, 200)
        require_range("limit", limit, 1, 50)

        def question(reach: Reach, where: Filter, projects: Projects) -> Answer:
            session, _ = lookup.session_by_id(reach.store, session_id)
            context = predict.last_turns(reach.store, _keys_up_to(reach.store, session, at), turns)
            where = structs.replace(where, without=session.session_id)
            found, notices = _predictions(reach, context, where, horizon, neighbours)
            return {
                "session_id": session.session_id,
                "after": context[-1].key if context else None,
                "predictions": [views.prediction_view(each, projects) for each in found[:limit]],
                "notices": notices + ([] if found else [views.NOTHING_COMPARABLE]),
            }

        nothing: Answer = {"session_id": None, "after": None, "predictions": []}
        return {"note": RECORD_NOTE} | self._ask(criteria, question, nothing, [session_id])

    def topology(
        self,
        criteria: Criteria,
        neighbours: int = 5,
        limit: int = 10_000,
        lenses: Mapping[str, float] | None = None,
    ) -> Answer:
        from khipumaq.insight.gathering import gather
        from khipumaq.insight.topology import topology_of

        require_range("neighbours", neighbours, 1, 20)
        require_range("limit", limit, 1, MAX_SESSIONS)
        weights = lens_weights(lenses or {})

        def question(reach: Reach, where: Filter, projects: Projects) -> Answer:
            rows, notices = _latest(reach.store, where, limit)
            space, more = gather(reach, [session for session, _ in rows], where, weights)
            sessions = [session_view(*row, projects) for row in rows]
            shape = topology_of(space, sessions, neighbours, partial(_fit_to_show, reach))
            return shape | {"notices": notices + more}

        nothing: Answer = {name: [] for name in ("nodes", "edges", "clusters", "bridges", "gaps")}
        return self._ask(criteria, question, nothing)

    def _gather(
        self, reach: Reach, sessions: Sequence[Session], where: Filter, weights: Mapping[str, float]
    ) -> tuple["Space", list[str]]:
        from khipumaq.insight.gathering import gather

        return gather(reach, sessions, where, weights)

    def _ask(
        self, criteria: Criteria, question: _Question, nothing: Answer, named: Sequence[str] = ()
    ) -> Answer:
        """`nothing` is the answer where the store is empty, or a filter names nothing in it."""
        now = self.clock()
        period = read_period(criteria, now)

        def filtered(reach: Reach) -> Answer:
            origins = reach.store.origins()
            projects = Projects(origins)
            try:
                where = read_filter(criteria, period, origins, projects)
                answer = question(reach, where, projects) if origins or named else nothing
            except UnknownNameError as error:
                answer = nothing | {"notices": [str(error)]}
            notices = answer.get("notices", []) if origins else [EMPTY]
            return answer | {"notices": notices + reach.gaps(now)}

        return ask(self.places, self.seconds, filtered, caller=self.caller)


def _fit_to_show(reach: Reach, terms: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of a profile's terms, each with its lens, those that today's redaction rules leave."""
    whole = {term for term in terms if term[0] in ("tool", "path")}
    words = readable_words(reach, {word for _, word in terms - whole})
    redacted = reach.visibility.redactor.text
    return {t for t in terms if (redacted(t[1]) == t[1] if t in whole else t[1] in words)}


def _predictions(
    reach: Reach, context: list[Episode], where: Filter, horizon: int, neighbours: int
) -> tuple[list[predict.Prediction], list[str]]:
    if not context:
        return [], []
    # The words of a local-only session must not be sent as a query.
    own = reach.unfiltered.get([episode.key for episode in context]).values()
    is_private = reach.fleet and any(reach.fleet.is_private(each.origin) for each in own)
    store = reach.own if is_private else reach.store_for(where)
    meaning, notices = None, list[str]()
    if reach.settings.semantic:
        from khipumaq.semantic.meaning import meaning_of

        meaning, notices = meaning_of(store, reach.settings, predict.gist(context), where)
    return predict.predict(store, context, where, horizon, neighbours, meaning), notices


def _keys_up_to(store: Readable, session: Session, at: str | None) -> list[str]:
    """Of the main conversation, or with `at` of the agent that wrote that episode."""
    members = store.members(session.session_id)
    if at is None:
        main = [member for member in members if not member.agent_id]
        return [member.key for member in main or members]
    episode = lookup.episode_by_key(store, at)
    agents = {member.key: member.agent_id for member in members}
    if episode.key not in agents:
        raise UsageError(
            f"The episode {episode.key} is not in the session {session.session_id}."
            " `khipumaq show` lists those that are."
        )
    keys = [key for key, agent in agents.items() if agent == agents[episode.key]]
    return keys[: keys.index(episode.key) + 1]


def _named(store: Readable, ids: Sequence[str]) -> dict[str, tuple[Session, int]]:
    rows = (lookup.session_by_id(store, session_id) for session_id in ids)
    return {row[0].session_id: row for row in rows}


def _latest(
    store: Readable, where: Filter, limit: int
) -> tuple[list[tuple[Session, int]], list[str]]:
    rows = store.sessions(where, limit + 1)
    notice = f"Only the latest {counted(limit, 'session')} were compared; a filter chooses others."
    return rows[:limit], [notice] if rows[limit:] else []
