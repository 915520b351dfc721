"""Proves a live server: the store contract, then what khipumaq assumes of ArangoDB.

All of it happens in a database of its own, which is dropped at the end.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal

from khipumaq.config import Database
from khipumaq.errors import AwayError, FleetError
from khipumaq.fleet import assumptions, dumping
from khipumaq.fleet.assumptions import Bench, NotRunError
from khipumaq.results import Result
from khipumaq.store import contract
from khipumaq.store.arango import ArangoStore, Connection, connect, schema, users
from khipumaq.store.arango.schema import Layout
from khipumaq.store.timeouts import ADMINISTRATION

Outcome = Literal["pass", "warn", "fail", "skip"]


class Verdict(Result):
    name: str
    result: Outcome
    detail: str = ""


class ServerChecked(Result):
    passed: bool
    server_version: str
    points: list[Verdict]


def check(system: Connection, layout: Layout, container: str | None) -> Iterator[Verdict]:
    with _bench(system, layout) as bench:
        for name, point in contract.POINTS.items():
            yield _try(name, "fail", partial(point, bench.store), bench)
        for name, essential in assumptions.ESSENTIAL.items():
            yield _try(name, "fail", partial(essential, bench), bench)
        for name, guess in assumptions.GUESSES.items():
            yield _try(name, "warn", partial(guess, bench), bench)
        restoring = partial(dumping.dump_and_restore, bench, container)
        yield _try("a dump, restored elsewhere, can be searched", "fail", restoring, bench)


@contextmanager
def _bench(system: Connection, layout: Layout) -> Iterator[Bench]:
    name = f"khipumaq_check_{secrets.token_hex(4)}"
    admin = replace(system.database, name=name)
    agent: Database = replace(admin, user=name, passwords=(secrets.token_hex(20),))
    users.create_database(system, name)
    try:
        with (
            connect(admin, ADMINISTRATION) as administering,
            connect(agent, ADMINISTRATION) as working,
        ):
            schema.migrate(administering, layout)
            users.add_agent(system, name, agent.user, agent.passwords[0])
            yield Bench(system, administering, ArangoStore(working))
    finally:
        users.remove_agent(system, name, agent.user)
        system.db.delete_database(name)


def _try(name: str, if_unmet: Outcome, run: Callable[[], None], bench: Bench) -> Verdict:
    try:
        ArangoStore(bench.admin).clear()
        run()
    except AwayError:
        raise
    except NotRunError as error:
        return Verdict(name, "skip", str(error))
    except (contract.UnmetError, FleetError) as error:
        return Verdict(name, if_unmet, str(error))
    return Verdict(name, "pass")
