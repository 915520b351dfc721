"""Everything that the page asks, as one object."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from khipumaq import __version__, times
from khipumaq.browsing import activity, fresh, threads
from khipumaq.browsing.comparisons import KeepingInsight
from khipumaq.browsing.layout import galaxy_of
from khipumaq.config import Places
from khipumaq.errors import UsageError
from khipumaq.knowledge import Asker, Desk, Knowledge
from khipumaq.model import Answer
from khipumaq.resuming.commands import restore_command, resume_command
from khipumaq.search import Criteria, lookup
from khipumaq.search.caller import UNKNOWN, Caller
from khipumaq.search.filters import UnknownNameError, read_filter
from khipumaq.search.projects import Projects
from khipumaq.search.reach import USUAL_SECONDS, Reach, ask, open_reach
from khipumaq.search.views import session_view
from khipumaq.store.protocol import Filter

# A year of whole weeks, in any time zone.
_YEAR = timedelta(days=373)
# A banner interrupts, so it asks for more than `seen-error` does.
_CLOSE_ENOUGH = 0.6


class Browser:
    """Reads only. It may be asked from several threads at once."""

    def __init__(
        self,
        places: Places,
        asker: Asker,
        clock: Callable[[], datetime] = times.now,
        caller: Caller = UNKNOWN,
    ) -> None:
        self.memory = Knowledge(places, clock, caller=caller, asker=asker)
        self.insight = KeepingInsight(places, clock, caller=caller)
        self._caller = caller
        self._places, self._asker, self._clock = places, asker, clock
        self._began = clock()
        self._galaxies = lru_cache(maxsize=3)(self._galaxy)
        self._earlier_fixes = lru_cache(maxsize=256)(self._earlier_fix)
        # It takes hundreds of megabytes, and a second asker mostly wants the same answer.
        self._one_galaxy = threading.Lock()

    def overview(self) -> Answer:
        return self.memory.describe() | {"version": __version__, "is_demo": False}

    def search(
        self, query: str, criteria: Criteria, limit: int, offset: int, lenses: Mapping[str, float]
    ) -> Answer:
        """Each hit has its session's `title` too."""
        answer = self.memory.search(query, criteria, limit, offset, lenses, highlights=True)

        def question(reach: Reach) -> Answer:
            ids = filter(None, {hit.get("session_id") for hit in answer["hits"]})
            rows = (row for i in ids for row in reach.store.sessions(Filter(session_id=i), 1))
            return {"titles": {s.session_id: s.title for s, _ in rows}, "notices": []}

        titles = self._ask(question)["titles"] if answer["hits"] else {}
        hits = [hit | {"title": titles.get(hit.get("session_id"), "")} for hit in answer["hits"]]
        return answer | {"hits": hits}

    def activity(self, criteria: Criteria, zone_name: str) -> Answer:
        """The last year's episodes by day. The criteria's period is passed over."""
        zone, notices = activity.zone_named(zone_name)

        def question(reach: Reach) -> Answer:
            origins, days = reach.store.origins(), {}
            with suppress(UnknownNameError):
                period = (times.stamp(self._clock() - _YEAR), "")
                where = read_filter(criteria, period, origins, Projects(origins))
                days = activity.episodes_by_day(reach.store, where, zone)
            return {"days": days, "notices": []}

        return self._ask(question) | {"notices": notices}

    def session(self, session_id: str) -> Answer:
        def question(reach: Reach) -> Answer:
            session, count = lookup.session_by_id(reach.store, session_id)
            origin, own_id = session.origin, session.session_id
            # Claude Code does not look in Cowork's folders, so a task must be restored first.
            is_here = origin.machine_id == self._asker.machine_id and origin.client != "cowork"
            return session_view(session, count, Projects(reach.store.origins())) | {
                "restore": restore_command(origin.client, own_id),
                "resume": resume_command(origin.client, own_id, origin.cwd) if is_here else None,
                **threads.gist(reach.store, own_id),
                "notices": [],
            }

        return self._ask(question)

    def thread(self, session_id: str, agent_id: str, offset: int) -> Answer:
        if offset < 0:
            raise UsageError("`offset` must be at least 0.")

        def question(reach: Reach) -> Answer:
            session, _ = lookup.session_by_id(reach.store, session_id)
            page = threads.thread_page(reach.store, session.session_id, agent_id, offset)
            return page | {"session_id": session.session_id, "notices": []}

        return self.memory.guard("", self._ask(question))

    def galaxy(self, criteria: Criteria) -> Answer:
        """Worked out again when a session has been added or removed, and else after an hour."""
        latest = self.memory.sessions(criteria, 1)
        hour = (self._clock() - self._began) // timedelta(hours=1)
        state = (latest["total"], tuple(latest["notices"]), hour, self._rules())
        with self._one_galaxy:
            return self._galaxies(criteria, state)

    def alerts(self) -> Answer:
        """Failures that this machine's running sessions have just met, and an earlier one fixed."""
        with open_reach(self._places, USUAL_SECONDS, alone=True, caller=self._caller) as reach:
            found = list(fresh.fresh_failures(reach.own, self._clock()))
            projects = Projects(reach.own.origins() if found else [])
            state = self._minute(), reach.visibility.state
        alerts = [
            {
                "id": name,
                "session_id": session.session_id,
                "title": session.title,
                "project": projects.label(session.origin),
                "command": failure.command,
                "error": failure.error,
                "match": match,
            }
            for name, session, failure in found
            if (match := self._earlier_fixes(session.session_id, failure.error, state))
        ]
        return {"alerts": alerts}

    def fleet(self) -> Answer:
        """`fleet` is None where this machine works alone."""
        described = self.memory.describe()
        board = Desk(self._places, self._asker, self._clock, self._caller).claims(everywhere=True)
        store = self._places.store
        files = [store, store.with_name(f"{store.name}-wal")]
        here = {
            "host": self._asker.host,
            "version": __version__,
            "last_sweep": described["last_sweep"],
            "bytes": sum(file.stat().st_size for file in files if file.exists()),
        }
        return described | {"here": here, "claims": board["claims"], "ended": board["ended"]}

    def _galaxy(self, criteria: Criteria, _state: object) -> Answer:
        return galaxy_of(self.insight.topology(criteria))

    def _earlier_fix(self, session_id: str, error: str, _state: object) -> Answer | None:
        if not error.strip():
            return None
        others = Criteria(asker=session_id)
        matches = self.insight.seen_error(error, others, by_meaning=False)["matches"]
        return next((m for m in matches if m["fix"] and m["score"] >= _CLOSE_ENOUGH), None)

    def _rules(self) -> object:
        with open_reach(self._places, USUAL_SECONDS, alone=True, caller=self._caller) as reach:
            return reach.visibility.state

    def _minute(self) -> str:
        return times.stamp(self._clock())[:16]

    def _ask(self, question: Callable[[Reach], Answer]) -> Answer:
        return ask(self._places, USUAL_SECONDS, question, caller=self._caller)
