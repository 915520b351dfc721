"""A team's database of schema 1, in which every record is "the user's"."""

import json
import re

import pytest

from khipumaq.fleet.assigning import home_of
from khipumaq.store.arango import documents, first_schema
from khipumaq.store.arango.spaces import UNASSIGNED
from tests.arangodb import Fault
from tests.release.comparing import assert_same_episodes
from tests.release.machines import DATABASE, Release
from tests.support.fleet import Fleet, Machine, at_request
from tests.support.team import Member

pytestmark = pytest.mark.fleet
BOTH = ["--assign", "laptop=Ada", "--assign", "desk=Bob"]


@pytest.fixture
def old(tmp_path, request):
    release = Release(tmp_path / "release")
    name = getattr(request, "param", "the user")
    saved = release.folder / "fleet.json"
    saved.write_text(re.sub(r'"person": ?"Ada"', f'"person": "{name}"', saved.read_text()))
    with release.fleet() as served:
        fleet = Fleet(served.server.url, served.password, tmp_path, served.server)
        fleet.name, fleet.options[-1], fleet.release = DATABASE, DATABASE, release
        fleet.laptop, fleet.desk = (Machine(release.folder / n, n) for n in ("laptop", "desk"))
        yield fleet


def upgrade(fleet, *options, **run):
    return fleet.administer("init", "--no-config", *options, **run)


def assert_each_has_their_own(fleet):
    expected = fleet.release.expected["fleet"]
    for person, host in (("Ada", "laptop"), ("Bob", "desk")):
        witness = fleet.join(f"{host}-witness", person=person)
        dumped = [each | {"person": "Ada"} for each in witness.dump()]
        assert_same_episodes(dumped, [e for e in expected["episodes"] if e["host"] == host])
    left = {d.get("type") for d in fleet.server.documents(DATABASE, UNASSIGNED.collection)}
    assert left <= {"tombstone", "replacement"}


def test_nothing_changes_until_the_administrator_agrees(old):
    before = old.server.snapshot(DATABASE), old.server.snapshot("_system")
    listed = upgrade(old, "--dry-run", "--assign", "laptop=Ada")["assigned"]
    assert {(a["host"], a["person"]) for a in listed["accounts"]} == {
        ("laptop", "Ada"),
        ("desk", None),
    }
    assert [(each["user"], each["person"]) for each in listed["logins"]] == [
        ("desk", None),
        ("laptop", "Ada"),
    ]
    for answer in ("", "n\n"):
        assert re.search("laptop:.* → Ada", upgrade(old, *BOTH, input=answer, code=1))
    assert "The hosts are: desk, laptop" in upgrade(old, "--assign", "lapotp=Ada", "--yes", code=2)
    assert "fleet init" in old.laptop.run("sweep", code=1).stderr
    assert (old.server.snapshot(DATABASE), old.server.snapshot("_system")) == before


# The machines' own stores have that name, and `check` compares them.
@pytest.mark.parametrize("old", ["Ada"], indirect=True)
def test_each_gets_their_own_and_one_setting_shares_everything_again(old):
    upgrade(old, *BOTH, input="y\n")
    assert_each_has_their_own(old)
    assert [Member(old, each).can_read("orca") for each in (old.laptop, old.desk)] == [True, False]
    for machine in (old.laptop, old.desk):
        machine.add_settings("" if "[sources]" in machine.config.read_text() else "[sources]")
        machine.add_settings("share = *")
        assert machine.sweep()["fleet"]["backlog"] == 0
        machine.run("check")
    expected, newcomer = old.release.expected["fleet"], old.join("newcomer", person="Cy")
    dumped = [each | {"person": "Ada"} for each in newcomer.dump()]
    assert_same_episodes(dumped, expected["episodes"] + expected["unsent"])
    assert not old.administer("init", "--no-config")["changed"]


def test_sharing_everything_covers_a_machine_that_is_never_upgraded(old):
    upgrade(old, "--assign", "*=Ada", "--yes")
    newcomer = old.join("newcomer", person="Cy")
    old.desk.add_settings("" if "[sources]" in old.desk.config.read_text() else "[sources]")
    old.desk.add_settings("share = *")
    old.desk.run("fleet", "retire", "laptop")
    old.desk.sweep()
    assert Member(old, newcomer).can_read("orca")


def test_a_login_that_was_given_to_nobody_is_not_taken_by_its_machine(old):
    old.laptop.variables["ARANGO_ROOT_PASSWORD"] = old.password
    old.laptop.run("fleet", "init", "--yes", *old.options)
    upgrade(old, "--assign", "*=Ada", "--yes")
    with old.whole() as fleet:
        assert [person.name for person in fleet.directory.people] == ["Ada"]


def test_an_empty_list_needs_no_agreement_and_changes_nothing(standin):
    standin.join("laptop")
    done = upgrade(standin, "--assign", "*=Ada")
    assert (done["changed"], done.get("assigned")) == (False, None)


def test_an_old_database_with_nothing_to_give_is_upgraded_unasked(old):
    with old.connected() as connection, old.connected("_system") as system:
        for name in first_schema.collections_left(connection):
            connection.db.collection(name).truncate()
        for user in ("laptop", "desk"):
            system.db.delete_user(user)
    assert upgrade(old)["changed"]
    with old.connected() as connection:
        assert not first_schema.collections_left(connection)


def test_what_nobody_is_given_is_the_administrators_until_it_is(old):
    upgrade(old, "--assign", "desk=Bob", "--yes")
    assert old.has_trace_of("orca")
    assert not any(Member(old, each).can_read("orca") for each in (old.laptop, old.desk))
    assert "whose login `laptop` is" in old.laptop.run("sweep", code=1).stderr
    upgrade(old, "--assign", "laptop=Ada", "--assign", "login:laptop=Ada", "--yes")
    assert_each_has_their_own(old)


def test_it_can_be_killed_anywhere_and_never_opens_a_record_to_another(old):
    old.server.view_lag = 0
    for number in range(1, 61):
        old.server.fault = at_request(25 + 4 * number, lambda: Fault.DROP_REPLY)
        result = old.administrator.run(
            "fleet",
            "init",
            "--no-config",
            *old.options,
            *BOTH * (not is_begun(old)),
            "--yes",
            code=None,
        )
        old.server.fault = lambda request: None
        shown = (d for d in Member(old, old.desk).documents() if "space" in d)
        assert not any("orca" in json.dumps(document) for document in shown)
        if not result.exit_code:
            break
    assert 10 < number < 60, result.output
    assert_each_has_their_own(old)


def is_begun(fleet):
    (directory,) = fleet.server.documents(DATABASE, "kq_schema")
    return directory["version"] == 2


def test_a_record_that_a_member_damaged_is_kept_and_stops_nothing(old):
    with old.connected() as connection:
        connection.db.collection("kq_episodes").insert(
            {"record": {"origin": 7, "words": "narwhal"}}
        )
    upgrade(old, "--assign", "*=Ada", "--yes")
    assert "narwhal" in str(old.server.documents(DATABASE, UNASSIGNED.collection))
    assert len(old.documents(documents.EPISODE)) == len(old.release.expected["fleet"]["episodes"])


def test_two_accounts_on_one_host_are_told_apart_by_their_homes(old):
    saved = json.dumps(old.server.snapshot(DATABASE))
    (laptop,), (desk,) = (
        {
            d["record"]["machine_id"]
            for d in old.server.documents(DATABASE, "kq_machines")
            if d["record"]["host"] == host
        }
        for host in ("laptop", "desk")
    )
    saved = re.sub(r'"host": "(laptop|desk)"', '"host": "server"', saved).replace(desk, laptop)
    old.server.restore(DATABASE, json.loads(saved))
    upgrade(old, "--assign", "server:laptop=Ada", "--assign", "server:desk=Bob", "--yes")
    words = [str(old.holdings(person)["episodes"]) for person in ("Ada", "Bob")]
    assert [("orca" in each, "dolphin" in each) for each in words] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("file", "home"),
    [
        ("/home/ada/.claude/projects/-srv-shop/a.jsonl", "/home/ada"),
        ("/root/.codex/sessions/a.jsonl", "/root"),
        ("/Users/ada/Library/Application Support/Claude/a.jsonl", "/Users/ada"),
        ("/mnt/c/Users/Ada L/AppData/Roaming/a.jsonl", "/mnt/c/Users/Ada L"),
        ("/home/ada/old transcripts/a.jsonl", "/home/ada"),
        ("/home/ada/code/shop/.claude/a.jsonl", "/home/ada"),
        ("/data/transcripts/a.jsonl", ""),
    ],
)
def test_a_transcripts_path_tells_its_home(file, home):
    assert home_of(file) == home
