"""Without a `[database]` section, the product does not so much as try the network."""

import json

import pytest

from tests.support.transcripts import Claude

# The server's event loop needs a clones of Unix sockets, which lead nowhere.
GUARD = """\
import socket, sys

def refuse(event, args):
    if event.startswith("socket.") and event != "socket.gethostname":
        if event == "socket.__new__" and args[1] == socket.AF_UNIX:
            return
        with open({log!r}, "a") as log:
            print(event, file=log)
        raise OSError("sockets are disabled")

sys.addaudithook(refuse)
"""


def disable_sockets(home):
    """For every Python that is started in this home. Returns the log of what they tried."""
    log = home.write("attempts", "")
    guard = home.write("guard/sitecustomize.py", GUARD.format(log=str(log)))
    home.variables["PYTHONPATH"] = str(guard.parent)
    return log


def started(checkout, *arguments):
    process = checkout.start(*arguments, "--json")
    output, errors = process.communicate(timeout=180)
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.mark.slow
def test_with_sockets_disabled_it_sweeps_answers_remembers_and_claims(bare):
    bare.commit("Feed the walrus", {"CLAUDE.md": "No second walrus."})
    bare.home.save(Claude(str(bare.path)).turn("Where is the walrus?", "On the ice."))
    attempts = disable_sockets(bare.home)
    assert started(bare, "sweep")["episodes"] == 1
    started(bare, "remember", "The walrus bites.")
    started(bare, "claim", "walrus")
    brief = started(bare, "about", "walrus")
    assert all(brief[group] for group in ("claims", "rules", "notes", "commits", "episodes"))
    with bare.serve("--coordinate") as server:
        assert server.call("search", query="walrus")["withheld"]
        server.call("claim", subject="seals")
        server.call("remember", text="Seals are shy.")
        assert server.call("about", subject="seals")["notes"]
    assert attempts.read_text() == ""


def test_the_guard_stops_and_records_a_machine_that_has_a_fleet_store(standin_clones):
    ada, _ = standin_clones
    assert started(ada, "claim", "refunds")["shared"]
    attempts = disable_sockets(ada.home)
    assert not started(ada, "claim", "walrus")["shared"]
    assert "socket.getaddrinfo" in attempts.read_text()
