"""What the page may ask: each reads its parameters and calls one function."""

from collections.abc import Callable

from starlette.datastructures import QueryParams

from khipumaq.app import insight, queries
from khipumaq.browsing.browser import Browser
from khipumaq.errors import UsageError
from khipumaq.results import Result
from khipumaq.search.filters import Criteria
from khipumaq.store.protocol import LENS_WEIGHTS


class Given:
    def __init__(self, params: QueryParams) -> None:
        self._params = params

    def text(self, name: str) -> str:
        return self._params.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._params.getlist(name)

    def number(self, name: str, default: int) -> int:
        try:
            return int(self._params.get(name, default))
        except ValueError:
            raise UsageError(f"`{name}` must be a whole number. Correct the address.") from None

    @property
    def page(self) -> tuple[int, int]:
        return self.number("limit", 20), self.number("offset", 0)

    @property
    def criteria(self) -> Criteria:
        names = ("scope", "since", "until", "host", "client", "person")
        scope, since, until, host, client, person = map(self._params.get, names)
        return Criteria(scope, since, until, host, client, person, own_session=self.text("without"))

    @property
    def lenses(self) -> dict[str, float]:
        try:
            return {lens: float(self.text(lens)) for lens in LENS_WEIGHTS if self.text(lens)}
        except ValueError:
            raise UsageError("A lens's weight must be a number. Correct the address.") from None


QUESTIONS: dict[str, Callable[[Browser, Given], Result]] = {
    "overview": lambda browser, given: browser.overview(),
    "search": lambda browser, given: browser.search(
        given.text("q"), given.criteria, *given.page, given.lenses
    ),
    "activity": lambda browser, given: browser.activity(given.criteria, given.text("zone")),
    "sessions": lambda browser, given: queries.sessions(
        browser.context, given.criteria, *given.page
    ),
    "session": lambda browser, given: browser.session(given.text("id")),
    "thread": lambda browser, given: browser.thread(
        given.text("id"), given.text("agent"), given.number("offset", 0)
    ),
    "episode": lambda browser, given: queries.recall(browser.context, given.text("key")),
    "similar": lambda browser, given: browser.similar(
        given.all("like"), given.all("unlike"), given.criteria, *given.page, given.lenses
    ),
    "predict": lambda browser, given: insight.next_actions(
        browser.context, given.text("id"), given.criteria, at=given.text("at") or None
    ),
    "seen": lambda browser, given: insight.seen_error(
        browser.context, given.text("text"), given.criteria, 10
    ),
    "galaxy": lambda browser, given: browser.galaxy(given.criteria),
    "alerts": lambda browser, given: browser.alerts(),
    "fleet": lambda browser, given: browser.fleet(),
}
