"""What the store holds."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import UNSET, UnsetType

from khipumaq.fleet.status import FleetState
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.results import Answer, Result
from khipumaq.search.projects import Projects
from khipumaq.search.usage import UsageReport
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.protocol import EVERYTHING, Filter, Readable, Tally

EMPTY = Notice(
    "empty",
    "The store is empty. Run `khipumaq sweep` to read this machine's transcripts into it.",
)
FIRST_SWEEP = Notice(
    "first-sweep",
    "This machine's sessions are still being read for the first time, so some are missing here."
    " Ask again in a moment.",
)


class ProjectCount(Result):
    project: str
    count: int


class HostCount(Result):
    host: str
    count: int


class ClientCount(Result):
    client: str
    count: int


class PersonCount(Result):
    person: str
    count: int


class Description(Answer):
    episodes: int
    sessions: int
    oldest: str | None
    newest: str | None
    last_sweep: str | None
    projects: list[ProjectCount]
    hosts: list[HostCount]
    clients: list[ClientCount]
    people: list[PersonCount]
    usage: UsageReport | UnsetType = UNSET
    # None where this machine works alone.
    fleet: FleetState | None = None
    # Lines and files of which something could not be read.
    problems: int = 0


def overview(store: Readable, where: Filter, projects: Projects) -> Description:
    tallies = store.tally(where)
    newest = max((tally.newest for tally in tallies), default=None)
    last_sweep = store.value(LAST_SWEEP)
    return Description(
        episodes=sum(tally.episodes for tally in tallies),
        sessions=store.count_sessions(where),
        oldest=min((tally.oldest for tally in tallies), default=None),
        newest=newest,
        last_sweep=last_sweep,
        projects=[ProjectCount(*row) for row in _counts(tallies, projects.label)],
        hosts=[HostCount(*row) for row in _counts(tallies, lambda origin: origin.host)],
        clients=[ClientCount(*row) for row in _counts(tallies, lambda origin: origin.client)],
        people=[PersonCount(*row) for row in _counts(tallies, lambda origin: origin.person)],
        notices=[EMPTY] if not newest and where == EVERYTHING else [],
    )


def problems_notice(problems: int) -> Notice:
    what = "line or file" if problems == 1 else "lines or files"
    text = f"{problems:,} {what} could not be read as written: see `khipumaq sweep --all`."
    return Notice("bad-lines", text)


def _counts(tallies: Sequence[Tally], of: Callable[[Origin], str]) -> list[tuple[str, int]]:
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts[of(tally.origin)] += tally.episodes
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
