"""People's sessions are their own, and the server's grants see to that."""

import subprocess
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from khipumaq.clients.table import load_settings
from khipumaq.marks import HINT_START
from khipumaq.store.arango import documents, schema
from khipumaq.store.arango.spaces import CHORES, VALUES
from khipumaq.system import containers
from tests.arangodb import Fault, programs
from tests.support.briefs import told
from tests.support.checkout import Clone
from tests.support.failures import FIX, fixed, missing
from tests.support.fleet import Machine, at_request
from tests.support.home import said
from tests.support.team import Member, Team, share
from tests.support.transcripts import START, Claude, Codex, fork_of

SALARY, TAX = "zebrasalary", "walrustax"


@pytest.fixture
def team(standin):
    """Ada shares `shop` from her laptop, and not `pay`."""
    standin.server.view_lag = 0
    team = Team(standin)
    team.shop = Claude().turn(f"Round the {TAX}", "It rounds per line.")
    team.pay = Codex("/srv/pay").turn(f"Ask for a {SALARY}", "Ask for more.")
    team.laptop.save(team.shop, team.pay)
    share(team.laptop, "shop")
    return team


def found(machine, word):
    """Each hit's colleague, which is None for one's own, and its session."""
    return [(hit.get("colleague"), hit["session_id"]) for hit in machine.search(word)["hits"]]


def restored(team, tmp_path):
    """Dump the database, drop it, and bring it back as the guide to recovery says."""
    fleet = team.fleet
    programs.install(tmp_path)
    login = ["--server.endpoint", fleet.url.replace("http", "tcp"), "--server.username", "root"]
    login += ["--server.password", fleet.password, "--server.database", fleet.name]

    def run(program, *options):
        command = [tmp_path / program, *login, "--include-system-collections", "true", *options]
        subprocess.run(command, check=True, capture_output=True)

    run("arangodump", "--output-directory", tmp_path / "dump")
    with fleet.connected("_system") as system:
        system.db.delete_database(fleet.name)
    run("arangorestore", "--input-directory", tmp_path / "dump", "--create-database", "true")
    assert team.raw(team.bob).documents() == []
    fleet.init()


@pytest.mark.parametrize("is_restored", [False, True])
def test_the_server_keeps_people_apart(team, tmp_path, is_restored):
    fleet, backup = team.fleet, Machine(tmp_path / "backup", "vault")
    fleet.administer("add-user", "backup", "--backup", "--output", backup.config)
    backup.run("fleet", "report", "backup", "--failed")
    note = Clone.new(team.laptop).json("remember", "Prices are in cents.")["id"]
    team.sweep()
    if is_restored:
        restored(team, tmp_path)
    before = fleet.documents()

    assert found(team.desk, SALARY) == [(None, team.pay.id)]
    for other, name in ((team.bobs, "Bob"), (team.bob, "Bob"), (team.cy, "Cy")):
        raw, person = team.raw(other), fleet.person(name)
        assert (found(other, SALARY), found(other, TAX)) == ([], [("Ada", team.shop.id)])
        assert [raw.can_read(word) for word in (SALARY, team.pay.id, TAX)] == [False, False, True]
        assert raw.writable() == {person.own.collection, person.shared.collection, VALUES}
        assert (
            raw.api.send("PUT", f"/_api/user/{other.user}/database/*", {"grant": "rw"}).status
            == 403
        )
    assert not team.raw(backup).can_read(TAX)
    assert team.raw(backup).writable() == {CHORES}

    assert "only the backup's" in team.bob.run("fleet", "report", "backup", code=1).stderr
    assert "administrator" in team.bob.run("fleet", "retire", "laptop", code=1).stderr
    assert "--everywhere" in team.bob.run("forget", team.shop.id, "--yes", code=1).stderr
    assert "administrator" in Clone.new(team.bob).run("remember", "--forget", note, code=1).stderr
    assert [d for d in before if d not in fleet.documents() and d["type"] != "heartbeat"] == []
    assert team.cy.json("fleet", "status", code=1)["chores"][0]["state"] == "failed"

    assert fleet.administer("retire", "laptop")["changed"]
    fleet.administrator.run("forget", f"note:{note}", "--everywhere", "--yes", *fleet.options)
    team.sweep()
    assert not any(each.has_trace_of("in cents") for each in (fleet, team.laptop))


def test_a_login_needs_a_person_once_there_are_two(standin, tmp_path):
    def add(name, *options, code=0):
        output = ["--output", tmp_path / name, *standin.options]
        return standin.administrator.run("fleet", "add-user", name, *output, *options, code=code)

    add("one", "--person", "Ada L")
    assert "all sessions of Ada L" in add("two").stdout
    assert load_settings({"KHIPUMAQ_CONFIG": str(tmp_path / "two"), "HOME": "/"}).person == "Ada L"
    assert "all sessions of Ada L" in add("three", "--person", " ada  l").stdout
    add("four", "--person", "Bob")
    assert "Ada L, Bob" in add("five", code=2).stderr
    assert not (tmp_path / "five").exists()
    assert "would send Bob all its sessions" in standin.administer(
        "add-user", "one", "--person", "Bob", code=2
    )


def test_a_colleagues_session_is_shown_under_their_name(team):
    key = team.cy.search(TAX)["hits"][0]["key"]
    with Clone.new(team.cy).serve("--text") as server:
        assert "colleague Ada" in server.text("search", query=TAX)
        assert "Ada on laptop" in server.text("sessions")
        assert "Ada on laptop" in server.text("recall", key=key)
    assert ["Ada on" in each.run("search", TAX).stdout for each in (team.cy, team.desk)] == [
        True,
        False,
    ]


def test_an_add_user_that_is_cut_off_anywhere_leaves_no_collection_open(standin, tmp_path):
    ada, password = standin.join("laptop", person="Ada"), tmp_path / "password"
    password.write_text("his own")
    saved = {name: standin.server.snapshot(name) for name in (standin.name, "_system")}
    for number in range(4, 200, 4):
        for name, snapshot in saved.items():
            standin.server.restore(name, snapshot)
        words = [
            "add-user",
            f"bob{number}",
            "--person",
            f"Bob {number}",
            "--password-file",
            password,
        ]
        standin.server.fault = at_request(number, lambda: Fault.DROP_REPLY)
        cut = standin.administrator.run("fleet", *words, *standin.options, code=None)
        standin.server.fault = lambda request: None
        standin.administer(*words)
        own = standin.person(f"Bob {number}").own
        reading = Member(standin, ada).api.cursor("FOR d IN @@c RETURN d", {"@c": own.collection})
        with standin.connected() as connection:
            assert (reading.status, schema.is_linked(connection, own)) == (403, True)
        if not cut.exit_code:
            break
        # Users outlive a restore, and each makes the next run longer.
        standin.administer("remove-user", f"bob{number}")
    assert 20 < number < 190


def test_a_person_who_is_renamed_keeps_their_sessions(team):
    team.fleet.administer("rename", "ada", "Ada L")
    assert not team.fleet.administer("init", "--no-config")["changed"]
    assert (found(team.cy, TAX), len(team.desk.dump())) == ([("Ada L", team.shop.id)], 2)
    assert team.cy.search(TAX, "--person", "Ada L")["total"] == 1
    assert "already" in team.fleet.administer("rename", "Bob", "ada l", code=2)


def test_taking_a_project_off_the_list_withdraws_it_also_after_a_rollback(team):
    Clone.new(team.laptop).run("remember", f"The {TAX} is in cents.")
    (shared,) = team.desk.json("fleet", "status")["shared"]
    assert shared == {"project": "shop", "host": "laptop", "sessions": 1, "episodes": 1, "notes": 1}
    assert "shop  1 session and 1 note, from laptop" in team.laptop.run("fleet", "status").stdout
    saved, own = team.fleet.server.snapshot(team.fleet.name), team.fleet.holdings("Ada")
    for _ in range(2):
        share(team.laptop, "")
        assert not any(map(team.raw(team.cy).can_read, (TAX, "/srv/shop", team.shop.id)))
        assert (team.desk.json("fleet", "status")["shared"], team.fleet.holdings("Ada")) == (
            [],
            own,
        )
        team.fleet.server.restore(team.fleet.name, saved)


def test_a_project_that_becomes_local_only_is_withdrawn(team):
    team.laptop.add_settings("local_only = shop")
    team.laptop.sweep()
    assert not team.raw(team.cy).can_read(TAX)


def test_a_lone_person_with_no_name_is_not_split_in_two(standin):
    laptop = standin.join("laptop")
    laptop.swept(session := Claude().turn(f"Round the {TAX}", "Done."))
    refusal = standin.administer("add-user", "x", "--person", "Ada", "--output", "x.ini", code=2)
    assert "fleet rename 'the user'" in refusal
    standin.administer("rename", "the user", "Ada")
    standin.server.view_lag = 0
    for machine in (laptop, standin.join("desk", person="Ada")):
        hits = machine.search(TAX, "--person", "ada")["hits"]
        assert [hit["session_id"] for hit in hits] == [session.id]
        assert {m["person"] for m in machine.json("fleet", "status")["machines"]} == {"Ada"}


def test_any_of_a_persons_machines_withdraws_a_project_until_one_that_lists_it_sweeps(team):
    share(team.desk, "shop")
    saved = team.fleet.server.snapshot(team.fleet.name)
    share(team.desk, "")
    assert not team.raw(team.cy).can_read(TAX)
    team.fleet.server.restore(team.fleet.name, saved)
    team.desk.sweep()
    assert not team.raw(team.cy).can_read(TAX)
    for _ in range(2):
        team.sweep()
        assert found(team.cy, TAX) == [("Ada", team.shop.id)]


def test_sharing_everything_leaves_another_machines_projects_alone(team):
    team.desk.run("fleet", "retire", "laptop")
    share(team.desk, "*")
    assert [team.raw(team.cy).can_read(word) for word in (TAX, SALARY)] == [True, False]


def test_what_came_with_a_snapshot_is_withdrawn_as_it_was_shared(team, tmp_path):
    team.laptop.run("snapshot", "export", tmp_path / "all.snapshot")
    team.desk.run("snapshot", "import", tmp_path / "all.snapshot")
    for listed in ("pay", ""):
        share(team.desk, listed)
        assert team.raw(team.cy).can_read(SALARY) == bool(listed)


def test_two_accounts_of_a_person_on_one_host_keep_each_others_shares(team):
    second = team.fleet.join("laptop", "second", "Ada")
    second.save(Claude("/srv/books").turn("Count the narwhals", "Twelve."))
    share(second, "books")
    second.run("fleet", "push", "--compare")
    assert all(map(team.raw(team.cy).can_read, (TAX, "narwhals")))


@pytest.mark.parametrize("how", ["tool", "hint"])
def test_a_session_that_was_handed_private_text_before_sharing_stays_private(team, how):
    def handed(text, at):
        session = Claude("/srv/books", at=at).user("Balance the narwhals")
        if how == "tool":
            return session.tool("mcp__khipumaq__search", text, query="pay").reply("Done.")
        context = {"type": "hook_additional_context", "content": [f"{HINT_START}: {text}"]}
        session.entry("attachment", attachment=context)
        return session.reply("Done.")

    team.desk.swept(before := handed(SALARY, START))
    share(team.desk, "books")
    team.desk.swept(later := handed(TAX, datetime.now(UTC) + timedelta(minutes=1)))
    assert not team.raw(team.cy).can_read(SALARY)
    assert found(team.cy, "narwhals") == [("Ada", later.id)]
    assert "Kept from the team: 1 session" in team.desk.run("fleet", "status").output
    agent = Clone.new(team.desk, "books", remote="")
    assert SALARY not in agent.run("dump").stdout
    share(team.desk, "*")
    assert ("Ada", before.id) in found(team.cy, "narwhals")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("shop, books\nlocal_only = books", "shop, books"),
        ("*\nlocal_only = books", "*"),
        ("shop", "shop, books"),
    ],
)
def test_an_answer_is_judged_by_the_settings_of_its_time(team, before, after):
    share(team.desk, before)
    session = Claude(at=datetime.now(UTC)).turn("Count the narwhals", "Twelve.").cd("/srv/books")
    session.user("Look it up").tool("mcp__khipumaq__search", SALARY, query="pay").reply("Done.")
    team.desk.swept(session)
    with (
        mock.patch("khipumaq.times.now", return_value=session.now + timedelta(minutes=1)),
        mock.patch.object(containers, "changed_at", return_value=session.now.timestamp() + 1),
    ):
        share(team.desk, after)
    assert not team.raw(team.cy).can_read(SALARY)


def test_turns_are_withdrawn_once_a_subagent_is_known_to_have_gone_elsewhere(team):
    helper = Claude(at=team.shop.now + timedelta(seconds=30), session=team.shop.id, agent="a1")
    team.shop.user("Have a helper look").tool("Task", f"It is a {SALARY}.", prompt="Look")
    team.shop.now += timedelta(minutes=5)
    team.laptop.swept(team.shop.reply("It looked.").turn("Say it again", f"A {SALARY}."))
    team.laptop.swept(helper.user("Look").cd("/srv/pay").bash("cat pay").reply("Read."))
    assert [team.raw(team.cy).can_read(word) for word in (TAX, SALARY)] == [True, False]


def test_a_note_from_a_session_that_the_team_cannot_read_is_not_shared(team):
    share(team.laptop, "shop", since="2026-05-01")
    shop = Clone.new(team.laptop)
    shop.run("remember", "Prices are in cents.")
    team.laptop.variables["CLAUDE_CODE_SESSION_ID"] = team.shop.id
    shop.run("remember", f"The {SALARY} is low.")
    assert [team.raw(team.cy).can_read(word) for word in ("in cents", SALARY)] == [True, False]
    assert found(team.desk, "low")


def test_share_since_keeps_earlier_history_out(team):
    late = datetime(2026, 5, 2, 12, tzinfo=UTC)
    team.shop.now, fork = late, fork_of(team.shop)
    fork.now = late
    recent = Claude(at=late).turn("Feed the narwhal", "Fed.")
    team.laptop.save(team.shop.turn("Once more", "Done."), fork.turn("And again", "Done."), recent)
    share(team.laptop, "shop", since="2026-05-01")
    assert not team.raw(team.cy).can_read(TAX)
    assert said(team.cy.dump()) == said(Clone.new(team.laptop).home.dump()[-1:]) != []
    agent = Clone(team.laptop, team.laptop.path / "code/shop")
    assert (agent.json("search", TAX)["hits"], agent.json("sessions")["total"]) == ([], 1)
    assert TAX not in told(team.laptop) + agent.run("dump").stdout
    team.laptop.add_settings("managed_share_since = soon")
    assert "such as 2026-03-01" in team.laptop.run("sweep", code=1).stderr


@pytest.mark.parametrize(
    ("folder", "is_shared"),
    [("/srv/pay", False), ("/srv/shop/src", True), ("/tmp", True), ("/tmp/a/pay", False)],
)
def test_a_session_is_shared_up_to_where_it_goes_elsewhere(team, folder, is_shared):
    team.laptop.swept(team.shop.cd(folder).turn("Count the narwhals", "Twelve."))
    team.laptop.sweep("--all")
    assert [team.raw(team.cy).can_read(word) for word in (TAX, "narwhals")] == [True, is_shared]
    assert found(team.desk, "narwhals")
    team.laptop.run("check")


def test_a_bare_name_shares_a_project_and_no_folder_of_that_name(team):
    team.desk.save(Claude("/srv/shop/../pay/shop/books").turn("Count the narwhals", "Twelve."))
    share(team.desk, "shop, shpo")
    assert not team.raw(team.cy).can_read("narwhals")
    assert "names shpo" in str(team.desk.json("fleet", "status")["notices"])
    share(team.desk, "/srv/")
    assert found(team.cy, "narwhals")


@pytest.mark.parametrize("is_away", [False, True])
def test_an_agent_in_a_shared_project_is_handed_only_what_the_team_can_read(team, is_away):
    laptop, desk = team.laptop, team.desk
    desk.swept(fixed(Claude().user(f"Keep the {SALARY} in the shop")))
    Clone.new(desk).run("remember", f"The {SALARY} is low.")
    team.bob.save(Claude().turn(f"Bob on the {TAX}", "Noted."))
    share(team.bob, "shop")
    shop, pay = Clone.new(laptop), Clone.new(laptop, "pay", remote="")
    pay.run("remember", f"A {SALARY} is due.")
    if is_away:
        team.fleet.server.stop()
    laptop.sweep()
    questions = [
        *(["search", "ask keep low due"], ["sessions", "--long"], ["about", "low"], ["notes"]),
        *(["describe"], ["seen-error", missing()], ["brief"], ["topology"]),
    ]
    answers = "".join(shop.run(*each, "--json").stdout for each in questions)
    answers += shop.run("dump").stdout + told(laptop)
    assert [word in answers for word in (SALARY, FIX, '"pay"', TAX)] == [False, False, False, True]
    assert ("Bob on the" in answers) == (not is_away)
    assert "team cannot read" in shop.run("show", team.pay.id, code=1).stderr
    assert team.pay.id[:13] in pay.run("search", SALARY).stdout
    if not is_away:
        share(desk, "shop")
        laptop.sweep()
        assert SALARY in told(laptop)


def test_superseding_anothers_note_is_a_record_of_ones_own(team):
    adas, bobs, cys = (Clone.new(each) for each in (team.laptop, team.bob, team.cy))
    old = adas.json("remember", "Prices are in cents.")["id"]
    share(team.bob, "shop")
    before = [d for d in team.fleet.documents(documents.CARD) if d["id"] == old]
    new = bobs.json("remember", "Prices are in mills.", "--supersedes", old)["id"]
    assert [d for d in team.fleet.documents(documents.CARD) if d["id"] == old] == before
    for each in (adas, bobs, cys):
        listed = each.json("notes", "--all")["notes"]
        assert [(n["id"], n["superseded_by"]) for n in listed] == [(new, None), (old, new)]
        assert [hit["key"] for hit in each.json("search", "prices")["hits"]] == [f"note:{new}"]
    share(team.bob, "")
    assert [note["id"] for note in cys.json("notes")["notes"]] == [old]


def test_a_note_that_another_of_the_persons_machines_forgets_leaves_the_team_too(team):
    note = Clone.new(team.laptop).json("remember", "Prices are in cents.")["id"]
    Clone.new(team.desk).run("remember", "--forget", note)
    assert not team.fleet.has_trace_of("in cents")


def test_forgetting_and_redacting_reach_the_teams_copy(team):
    team.laptop.run("redact", TAX, "--yes")
    assert (team.fleet.has_trace_of(TAX), len(team.cy.dump())) == (False, 1)
    team.laptop.run("check")
    for session in (team.shop, team.pay):
        team.laptop.run("forget", session.id, "--yes")
        assert not team.raw(team.cy).can_read(session.id)


@pytest.mark.parametrize("admits_it", [False, True])
def test_what_a_member_forges_is_never_shown_as_anothers(team, admits_it):
    raw, mine = team.raw(team.bob), team.fleet.person("Bob").shared.collection
    for document in raw.documents():
        if document.get("space") == team.fleet.person("Ada").shared.collection:
            record = document["record"] | {
                "response": "Forged.",
                "title": "Forged",
                "retired": True,
            }
            forged = document | {"record": record, "content": "forg", "version": 9}
            del forged["_id"], forged["_rev"]
            raw.api.send(
                "POST", f"/_api/document/{mine}", forged | {"space": mine} if admits_it else forged
            )
    junk = {"space": mine, "record": 7, "content": "walrustax", "turn": "t", "ts": 7, "ended": 7}
    junk["order"] = ["a"]
    for kind in ("episode", "session", "origin", "heartbeat", "card"):
        raw.api.ok("POST", f"/_api/document/{mine}", junk | {"type": kind, "listed": kind})
    for machine in (team.laptop, team.desk, team.cy):
        (episode,) = machine.json("show", team.shop.id)["episodes"]
        recalled = machine.json("recall", episode["key"])
        assert (recalled["person"], recalled["response"]) == ("Ada", "It rounds per line.")
        assert "Forged" not in str([machine.search(TAX), machine.json("sessions"), machine.dump()])
        assert "Forged" not in str(machine.search("forged")["hits"])
        machines = machine.json("fleet", "status")["machines"]
        assert [m["state"] for m in machines if m["person"] == "Ada"] == ["active"]


def test_claims_hold_across_people(team):
    Clone.new(team.laptop).run("claim", "src/tax.py")
    assert "Ada" in Clone.new(team.cy).run("claim", "src/tax.py", code=1).stderr
    assert TAX not in str(team.fleet.documents(documents.VALUE))


def test_a_leaver_is_one_command(team):
    fleet, shop = team.fleet, Clone.new(team.bob)
    team.bob.run("restore", team.shop.id, "--yes")
    for machine, word in ((team.bob, "narwhals"), (team.bobs, "dugongs"), (team.cy, "manatees")):
        machine.save(Claude().turn(f"Count the {word}", "Twelve."))
        share(machine, "shop")
    shop.run("remember", "The narwhals bite.")
    shop.run("claim", "narwhals.py")
    options = ["--everywhere", "--yes", *fleet.options]
    fleet.administrator.run("forget", "--person", "bob", "--host", "BOBS", *options)
    assert [fleet.has_trace_of(word) for word in ("dugongs", "narwhals")] == [False, True]
    answer = fleet.administrator.json("forget", "--person", "Bob", *options)
    assert team.bob.user in str(answer["notices"])
    states = {(m["person"], m["state"]) for m in team.cy.json("fleet", "status")["machines"]}
    assert states == {("Ada", "active"), ("Bob", "retired"), ("Cy", "active")}
    team.bob.save(Claude().turn("Feed the belugas", "Fed."))
    assert "sends no more" in team.bob.run("sweep", code=1).stderr
    assert not any(map(fleet.has_trace_of, ("narwhals", "belugas")))
    assert "Count the narwhals" not in str(team.bob.holdings())
    assert fleet.holdings("Bob")["episodes"] == fleet.holdings("Bob", shared=True)["episodes"] == []
    assert all(found(team.laptop, word) for word in (TAX, "manatees"))
    team.bobs.run("fleet", "retire", "bobs", "--undo")
    team.bobs.sweep()
    assert (
        "There are: Ada, Bob, Cy"
        in fleet.administrator.run("forget", "--person", "Di", *options, code=1).stderr
    )


@pytest.mark.parametrize("change", ["remove-user", "add-user"])
def test_a_machine_whose_login_is_refused_is_not_active(team, tmp_path, change):
    def state():
        machines = team.desk.json("fleet", "status")["machines"]
        return next(each["state"] for each in machines if each["host"] == "laptop")

    (password := tmp_path / "password").write_text("another")
    options = ["--password-file", password] * (change == "add-user")
    team.fleet.administer(change, team.laptop.user, *options)
    assert (state(), "has been taken away" in str(team.desk.search(TAX)["notices"])) == (
        "refused",
        True,
    )
    team.fleet.administer(
        "add-user", team.laptop.user, "--password-file", password, "--person", "Ada"
    )
    assert state() == "refused"
    team.laptop.change_setting("user_password", "another")
    team.laptop.sweep()
    assert state() == "active"


def test_a_user_that_khipumaq_did_not_make_is_kept_out_too(team):
    with team.fleet.connected("_system") as system:
        system.db.create_user("stranger", "theirs", active=True)
        system.db.update_permission("stranger", "rw", team.fleet.name)
    team.fleet.init()
    team.cy.change_setting("user_name", "stranger")
    team.cy.change_setting("user_password", "theirs")
    assert (team.raw(team.cy).can_read(SALARY), team.raw(team.cy).writable()) == (False, set())
    assert "does not know whose login" in team.cy.run("sweep", code=1).stderr
