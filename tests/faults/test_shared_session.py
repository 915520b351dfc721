"""One session on three machines, where the first to send its episode is the last to send lines."""

import pytest
from msgspec import structs

from khipumaq.model import Batch
from khipumaq.store.arango import documents
from tests.arangodb import Fault
from tests.support.fleet import is_write
from tests.support.transcripts import Claude


@pytest.fixture
def machines(standin):
    machines = [standin.join(host) for host in ("first", "second", "third")]
    session = Claude().turn("walrus", "Done.")
    for machine in machines:
        machine.save(session)
    standin.server.fault = lambda r: Fault.UNAVAILABLE if is_write(r, documents.CHAIN) else None
    assert machines[0].sweep()["fleet"]["backlog"]
    standin.server.fault = lambda r: None
    for machine in reversed(machines):
        machine.sweep()
    return machines


def test_check_believes_whichever_machine_was_first(machines):
    for machine in machines:
        assert machine.json("check")["compared"] == 1


def test_but_not_an_origin_that_no_machines_lines_give(standin, machines):
    with standin.store() as store:
        (episode,) = store.episodes()
        standin.remove(standin.documents(documents.EPISODE))
        moved = structs.replace(episode.origin, project="elsewhere")
        store.put(Batch(episodes=[structs.replace(episode, origin=moved)]))
    (problem,) = machines[1].json("check", code=1)["problems"]
    assert "was changed" in problem["detail"]
