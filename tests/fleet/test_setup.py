"""`fleet init`, users and their rights, and `fleet check`."""

import json
import os
import stat

import pytest

from khipumaq.clients.table import load_settings
from khipumaq.store.arango import schema, spaces
from khipumaq.store.contract import POINTS
from tests.arangodb import Fault, programs
from tests.support.fleet import Machine, at_request, made_up_password
from tests.support.transcripts import Claude


@pytest.fixture
def bare(standin):
    """A server with nothing of ours on it."""
    standin.drop()
    return standin


@pytest.fixture
def laptop(tmp_path):
    laptop = Machine(tmp_path / "laptop", "laptop")
    laptop.save(Claude().turn("walrus", "Done."))
    return laptop


def assert_works(machine):
    assert machine.sweep()["fleet"]["sent"] > 0
    answer = machine.search("walrus")
    assert (answer["total"], answer["notices"]) == (1, [])


def own_user(fleet, machine, password, written=None):
    """As khipumaq 0.1 was set up: a database, and a user who administers it."""
    with fleet.connected("_system") as system:
        system.db.create_database(fleet.name, users=[{"username": "old", "password": password}])
    machine.configure(
        f"[database]\nhost = 127.0.0.1\nport = {fleet.root.port}\ndatabase = {fleet.name}\n"
        f"user_name = old\nuser_password = {written or password}\n"
    )


def test_init_beside_composes_env_file_gives_a_working_store_and_config(bare, laptop, monkeypatch):
    laptop.write("compose/.env", f"# Mine\r\nARANGO_ROOT_PASSWORD='{bare.password}'\r\n")
    monkeypatch.chdir(laptop.path / "compose")
    monkeypatch.setattr("khipumaq.config.database.DEFAULT_PORT", bare.root.port)
    said = laptop.run("fleet", "init").output
    assert stat.S_IMODE(laptop.config.stat().st_mode) == 0o600
    database = load_settings(laptop.env).database()
    assert database.passwords[0] not in said
    assert bare.password not in said + laptop.config.read_text()
    assert_works(laptop)
    before = laptop.config.read_bytes()
    assert laptop.json("fleet", "init")["changed"] is False
    assert laptop.config.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# Mine\r\n[khipumaq]\r\nperson = Zoë\r\n[sources]\r\nlocal_only = a",
        "# Mine\n[Database]\n  Host = 127.0.0.1\n  user_password =\n  local_only = a\n"
        "[khipumaq]\nperson = Zoë\n",
    ],
)
def test_init_keeps_the_rest_of_the_settings(bare, laptop, text):
    laptop.configure(text)
    laptop.run("fleet", "init", *bare.options, "--admin-password-file", "-", input=bare.password)
    settings = load_settings(laptop.env)
    assert (settings.person, settings.local_only) == ("Zoë", ("a",))
    assert laptop.config.read_text().startswith("# Mine")
    assert_works(laptop)


def test_init_for_another_database_leaves_this_machines_settings_alone(standin):
    laptop = standin.join("laptop")
    before = laptop.config.read_bytes()
    laptop.variables["ARANGO_ROOT_PASSWORD"] = standin.password
    assert "left alone" in laptop.run("fleet", "init", "--database", "second").stdout
    assert laptop.config.read_bytes() == before


def test_init_waits_for_a_server_that_is_starting(bare):
    bare.server.fault = at_request(1, lambda: Fault.UNAVAILABLE)
    assert bare.administer("init")["changed"]


def test_init_says_what_it_lacks(standin, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    laptop, wrong = standin.join("laptop"), made_up_password()
    assert "Set ARANGO_ROOT_PASSWORD" in laptop.run("fleet", "init", code=1).stderr
    laptop.variables["ARANGO_ROOT_PASSWORD"] = wrong
    said = laptop.run("fleet", "init", code=1).stderr
    assert ("refused the password of `root`" in said, wrong in said) == (True, False)
    said = laptop.run("fleet", "init", "--url", f"http://root:{wrong}@127.0.0.1", code=2).stderr
    assert ("no login" in said, wrong in said) == (True, False)


def test_an_init_that_is_cut_off_anywhere_is_finished_by_the_next(bare, laptop):
    for number in range(2, 99, 3):
        bare.server.fault = at_request(number, lambda: Fault.DROP_REPLY)
        cut = bare.administrator.start("fleet", "init", "--no-config", *bare.options)
        cut.communicate(timeout=60)
        bare.server.fault = lambda request: None
        bare.init()
        with bare.connected() as connection:
            assert schema.read_directory(connection).version == 2
        assert not bare.administer("init", "--no-config")["changed"]
        if cut.returncode == 0:
            break
        bare.drop()
    assert number > 10


def test_the_layout_suits_a_cluster(bare):
    bare.server.requests.clear()
    bare.administer("init", "--shards", 3, "--replication", 2)
    made = [
        json.loads(request.body)
        for request in bare.server.requests
        if request.path.endswith(f"{bare.name}/_api/collection") and request.method == "POST"
    ]
    shards = {collection["name"]: collection["numberOfShards"] for collection in made}
    assert (shards[bare.person().own.collection], shards[spaces.VALUES]) == (3, 1)
    assert all(each["replicationFactor"] == 2 and "shardKeys" not in each for each in made)


def test_a_machines_user_has_the_least_rights(fleet):
    user = fleet.join("laptop").user
    with fleet.connected("_system") as system:
        level = system.db.permission
        assert (level(user, "_system"), level(user, fleet.name)) == ("none", "ro")
        assert level(user, fleet.name, fleet.person().own.collection) == "rw"
        assert level(user, fleet.name, spaces.SCHEMA) == "ro"


def test_a_user_who_may_sets_the_database_up_on_first_use(bare, laptop):
    own_user(bare, laptop, made_up_password())
    with bare.connected() as connection:
        connection.db.create_collection("episodes").insert({"response": "From 0.1."})
    notice = laptop.json("describe")["notices"][0]
    assert ("has not been set up" in notice, "1 old episode" in notice) == (True, True)
    assert_works(laptop)
    assert laptop.json("fleet", "init")["changed"] is False
    laptop.variables["ARANGO_ROOT_PASSWORD"] = bare.password
    assert "may order" in laptop.json("check")["notices"][0]
    assert [laptop.json("fleet", "init")["changed"] for _ in "12"] == [True, False]
    assert laptop.json("check")["notices"] == []


@pytest.mark.parametrize(
    ("password", "written"),
    [("%{}é", "%{}é"), ("%{}", "%%{}"), ("%%{}", "%%{}"), ("{} #1", "'{} #1'"), ('"{}"', '"{}"')],
)
def test_a_password_works_as_written_for_0_1_or_plainly(bare, laptop, password, written):
    core = made_up_password()
    own_user(bare, laptop, password.format(core), written.format(core))
    assert_works(laptop)


def test_a_view_that_lost_its_link_is_reported_and_repaired_by_init(fleet):
    laptop = fleet.join("laptop")
    laptop.swept(Claude().turn("walrus", "Done."))
    with fleet.connected() as connection:
        own = fleet.person().own
        connection.db.update_arangosearch_view(own.view, {"links": {own.collection: None}})
    assert "fleet init" in laptop.run("sweep", code=1).stderr
    answer = laptop.search("walrus")
    assert (answer["total"], "fleet init" in answer["notices"][0]) == (1, True)
    assert fleet.administer("init", "--no-config")["changed"]
    assert laptop.sweep()["notices"] == []


def test_a_user_is_added_changed_and_removed_repeatably(fleet, tmp_path):
    name, file = f"ci.{fleet.name}", tmp_path / "password"
    assert "needs a password" in fleet.administer("add-user", name, code=2)
    assert "letters, digits" in fleet.administer("add-user", "a/b", code=2)
    for password in (made_up_password(), f' "%{made_up_password()}'):
        file.write_text(f"{password}\n")
        runs = [fleet.administer("add-user", name, "--password-file", file) for _ in range(2)]
        assert [run["changed"] for run in runs] == [True, False]
    machine = Machine(tmp_path / "ci", "ci")
    fleet.administer("add-user", name, "--password-file", file, "--output", machine.config)
    machine.save(Claude().turn("walrus", "Done."))
    assert_works(machine)
    assert [fleet.administer("remove-user", name)["changed"] for _ in range(2)] == [True, False]
    assert "refused the password" in machine.run("sweep", code=1).stderr


def test_a_user_that_is_not_ours_is_neither_changed_nor_removed(standin, tmp_path):
    (tmp_path / "password").write_text(made_up_password())
    options = ["--password-file", tmp_path / "password"]
    assert "did not make" in standin.administer("add-user", "root", *options, code=1)
    assert "did not make" in standin.administer("remove-user", "root", code=1)


def test_a_name_that_is_taken_does_not_lock_its_machine_out(standin, tmp_path):
    laptop = standin.join("laptop")
    said = standin.administer("add-user", laptop.user, "--output", tmp_path / "x", code=2)
    assert ("already" in said, (tmp_path / "x").exists()) == (True, False)
    assert laptop.sweep()["notices"] == []


def results(report):
    return {p["name"]: p["result"] for p in report["points"] if p["result"] != "pass"}


def test_check_tries_every_point_and_leaves_nothing_behind(fleet, tmp_path):
    if fleet.server:
        programs.install(tmp_path)
        fleet.administrator.variables["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"

    def inventory():
        with fleet.connected("_system") as system:
            return system.db.databases(), system.db.users()

    before, report = inventory(), fleet.administer("check")
    assert (report["passed"], inventory()) == (True, before)
    assert {point["name"] for point in report["points"]} > set(POINTS)
    if fleet.server:
        assert results(report) == {}


def test_check_fails_on_storage_and_logins_but_only_warns_of_guesses(standin, monkeypatch):
    point = "a value is set only from what it was"
    monkeypatch.setattr("khipumaq.store.contract.POINTS", {point: POINTS[point]})
    standin.administrator.variables["PATH"] = ""
    standin.server.disk_usage = None
    report = standin.administer("check")
    assert (report["passed"], sorted(results(report).values())) == (True, ["skip", "warn"])

    standin.server.refuse = lambda _, new: (
        (1004, "read only") if new.get("type") == "value" else None
    )
    with standin.connected("_system") as system:
        system.db.create_user("boss", standin.password, active=True)
        system.db.update_permission("boss", "rw", "*")
        system.db.update_user("root", password="")
    said = standin.administrator.run(
        "fleet", "check", *standin.options, "--admin-user", "boss", code=1
    )
    assert f"fail  {point}" in said.stdout
    assert "let root in with an empty password" in said.stdout


def test_a_user_cannot_pass_itself_off_as_one_of_the_fleet(fleet):
    name = f"stranger_{fleet.name}"
    with fleet.connected("_system") as system:
        system.db.create_user(name, made_up_password(), True, extra={"khipumaq": [fleet.name]})
        fleet.init()
        assert system.db.permission(name, fleet.name) == "none"
        system.db.delete_user(name)
