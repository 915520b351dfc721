"""The brief on a machine that did not do the work."""

from datetime import timedelta

import pytest

from khipumaq import times
from tests.support.briefs import told
from tests.support.checkout import Clone
from tests.support.transcripts import Claude, Codex


@pytest.fixture
def machines(standin):
    """Ada's laptop and desk, and Bo's machine."""
    people = {"laptop": "Ada", "desk": "Ada", "bos": "Bo"}
    return [standin.join(host, person=person) for host, person in people.items()]


def test_it_has_this_persons_work_from_any_machine_also_while_the_server_is_away(standin, machines):
    laptop, desk, _ = machines
    laptop.swept(Codex().turn("Round the tax per line", "It rounds now."))
    Clone.new(laptop, remote="").run("remember", "Prices are in cents.")
    desk.sweep()
    brief = told(desk)
    assert "codex on laptop" in brief
    assert "“It rounds now.”" in brief
    assert "“Prices are in cents.”" in brief
    assert "Other machines' part is moments old." in brief
    standin.server.stop()
    desk.sweep()
    lines = told(desk).splitlines()
    assert [line for line in lines if line not in brief.splitlines()] == [
        "Fault: the fleet store was unreachable or unusable at the last upload."
    ]
    assert len(lines) == len(brief.splitlines()) + 1


def test_a_colleague_is_named_as_at_work_and_never_quoted(machines):
    _, desk, bos = machines
    bos.add_settings("[sources]\nshare = shop")
    bos.swept(Claude(at=times.now() - timedelta(minutes=3)).turn("Never feed the walrus.", "Fine."))
    shop = Clone.new(bos, remote="")
    shop.run("remember", "The walrus bites.")
    shop.run("claim", "walrus taming")
    desk.sweep()
    brief = told(desk)
    assert "- Bo (claude-code on bos) has a session on branch main" in brief
    assert "- Bo (shell on bos) has claimed work (id claim:" in brief
    assert "walrus" not in brief


def test_what_one_machine_forgets_dismisses_or_keeps_is_not_told_on_another(standin, machines):
    laptop, desk, _ = machines
    laptop.add_settings("[sources]\nlocal_only = diary")
    gone = Claude().turn("Rename the walrusfeed table", "Renamed.")
    wanderer = Claude().turn("Look at the prices", "They are fine.")
    wanderer.cd("/srv/diary").turn("Write up the narwhalday", "It was a narwhalday.")
    laptop.swept(gone, wanderer, Claude().turn("Never push to the release branch.", "Agreed."))
    desk.sweep()
    assert "walrusfeed" in told(desk)
    assert not standin.has_trace_of("narwhalday")
    (rule,) = desk.json("brief", "--scope", "shop")["instructions"]
    desk.run("brief", "--dismiss", rule["key"])
    laptop.run("forget", gone.id, "--yes")
    desk.sweep()
    assert not desk.has_trace_of("walrusfeed")
    for machine in (laptop, desk):
        assert "“Agreed.”" in told(machine)
        assert "The person said" not in told(machine)


def test_a_claim_holds_in_a_local_only_project(machines):
    laptop, _, _ = machines
    laptop.add_settings("[sources]\nlocal_only = shop")
    shop = Clone.new(laptop)
    laptop.swept(Claude(str(shop.path)).turn("Export the invoices", "They are exported."))
    assert "They are exported" in told(laptop, shop.path)
    shop.run("claim", "invoice export")
    assert "has claimed “invoice export”" in told(laptop, shop.path)
    assert "They are exported" not in told(laptop, shop.path)
    assert "invoice" not in told(laptop, shop.path, "resume")
