"""`khipumaq join`, and machines that are gone after any turn."""

import base64
import json
import shutil
from datetime import timedelta

import pytest
import trustme
from msgspec import structs

from khipumaq import times
from khipumaq.store.arango import documents
from khipumaq.system import containers
from tests.arangodb import Fault, Server
from tests.support.fleet import Fleet, Machine, made_up_password
from tests.support.home import said
from tests.support.transcripts import Claude
from tests.support.workstation import Workstation, home

__all__ = ["home"]


def login_file(fleet, path, user="ci", *options, person="Ada"):
    fleet.administer("add-user", user, "--output", path, "--person", person, *options)
    return path


def hosts(machine):
    return {each["name"]: each["state"] for each in machine.json("fleet", "status")["machines"]}


@pytest.mark.fleet
def test_only_a_persons_login_is_said_to_be_for_join(tmp_path):
    with Server(password := made_up_password()) as server:
        fleet = Fleet(server.url, password, tmp_path, server).init()

        def advice(user: str, *options: str) -> str:
            words = ("add-user", user, *options, "--output", tmp_path / user, *fleet.options)
            return " ".join(fleet.administrator.run("fleet", *words).stdout.split())

        assert "`khipumaq join`" in advice("desk", "--person", "Ada")
        for_backup = advice("backup", "--backup")
        assert "`khipumaq join`" not in for_backup
        assert "KHIPUMAQ_CONFIG when you run `khipumaq fleet report`" in for_backup


@pytest.mark.fleet
def test_the_backups_login_is_named_as_such_and_does_not_join(home, standin, tmp_path):
    standin.join("laptop")
    standin.administer("add-user", "nightly", "--backup", "--output", tmp_path / "nightly")
    refusal = " ".join(home.run("join", tmp_path / "nightly", code=1).stderr.split())
    assert "`nightly` is the backup's login" in refusal
    assert "add-user MACHINE --person NAME --output FILE" in refusal
    assert "add-user nightly" not in refusal
    assert not (home.path / ".config/khipumaq/db-config.ini").exists()


@pytest.mark.fleet
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_one_file_joins_a_fleet_with_a_ca_of_its_own(home, tmp_path, encoding):
    authority, password = trustme.CA(), made_up_password()
    (ca := tmp_path / "ca.pem").write_bytes(
        authority.private_key_pem.bytes() + authority.cert_pem.bytes()
    )
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "key")
    with Server(password, keyfile=tmp_path / "key") as server:
        fleet = Fleet(server.url, password, tmp_path, server)
        fleet.options += ["--ca-file", ca]
        file = login_file(fleet.init(), tmp_path / "laptop.ini")
        assert authority.private_key_pem.bytes().split()[-5].decode() not in file.read_text()
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
        ca.unlink()
        config = home.configure("# Mine.\n[khipumaq]\nperson = ada\n[sources]\nlocal_only = pay\n")
        home.save(Claude().turn("One", "Uno."), Claude("/srv/pay").turn("Two", "Dos."))
        assert "are those of Ada" in home.run("join", file).stdout
        assert home.commands(".claude/settings.json", "Stop")
        assert (config.stat().st_mode & 0o777, "# Mine." in config.read_text()) == (0o600, True)
        written, again = config.read_text(), home.json("join", "-", input=file.read_bytes())
        assert (again["wiring"]["changed"], config.read_text()) == (False, written)
        other = Workstation(tmp_path / "other")
        other.run("join", file)
        assert said(other.dump()) == [("One", "Uno.")]


def test_a_file_that_does_not_work_changes_nothing(home, standin, tmp_path):
    home.have(".claude")
    good = login_file(standin, tmp_path / "good").read_text()
    for text, words in (
        (good.replace("user_password = ", "user_password = x"), "administrator can mend"),
        (f"{good}ca = ca.pem\n", "use `ca_file`"),
        (f"{good}[sources]\nexclud = pay\n", "Did you mean `exclude`"),
        ("[khipumaq]\nperson = Ada\n", "has no login"),
        ("", "has no login"),
    ):
        (tmp_path / "bad").write_text(text)
        assert words in home.run("join", tmp_path / "bad", code=1).stderr
        assert home.files() == {}
    assert "KHIPUMAQ_LOGIN" in home.run("join", code=2).stderr


def test_a_machine_takes_a_new_login_only_of_its_own_person(home, standin, tmp_path):
    home.run("join", login_file(standin, tmp_path / "1", "first"))
    home.run("join", login_file(standin, tmp_path / "2", "second"))
    bobs = login_file(standin, tmp_path / "3", "third", person="Bob")
    standin.administer("remove-user", "second")
    assert "another person" in home.run("join", bobs, code=1).stderr
    other = Fleet(standin.url, standin.password, tmp_path / "other").init()
    namesake = login_file(other, tmp_path / "4", "second")
    assert "another fleet" in home.run("join", namesake, code=1).stderr


@pytest.mark.parametrize("has_login", [False, True])
def test_a_laptop_that_has_the_variable_for_its_containers_does_not_use_it(
    home, standin, tmp_path, has_login
):
    if has_login:
        home.run("join", login_file(standin, tmp_path / "own", "laptop"))
    else:
        home.with_crontab("0 * * * * khipumaq sweep\n")
    home.variables["KHIPUMAQ_LOGIN"] = login_file(standin, tmp_path / "ci", person="CI").read_text()
    home.save(Claude().turn("One", "Uno."))
    assert "is not used" in str(home.sweep()["notices"])
    assert standin.holdings("CI")["episodes"] == []


class Container(Workstation):
    """It has the login in its environment, and no timer."""

    def __init__(self, path, login):
        super().__init__(path)
        self.passed_on = {"KHIPUMAQ_LOGIN": login, "KUBERNETES_SERVICE_HOST": "10.0.0.1"}
        self.variables |= self.passed_on | {"KHIPUMAQ_EPHEMERAL": ""}

    def end_after(self, session, event="Stop"):
        """Fire the hook, and kill whatever it has left running. Returns what it printed."""
        given = json.dumps({"hook_event_name": event, "transcript_path": str(self.save(session))})
        done = self.shell(self.commands(".claude/settings.json", event)[-1], given.encode())
        self.close()
        assert done.returncode == 0
        return json.loads(done.stdout or "{}").get("systemMessage", "")


@pytest.fixture
def login(standin, tmp_path):
    standin.server.view_lag = 0
    return base64.encodebytes(login_file(standin, tmp_path / "ci.ini").read_bytes()).decode()


@pytest.fixture
def container(tmp_path, login):
    container = Container(tmp_path / "container", login)
    container.have(".claude")
    assert container.install()["cron"] is None
    yield container
    container.close()


def test_a_hook_sends_its_turn_or_says_that_it_has_not(standin, container, login):
    session = Claude().user("Count the narwhals").bash("env", f"KHIPUMAQ_LOGIN={login}")
    warning = container.end_after(session.reply("Twelve."))
    # On a busy machine the five seconds may not do.
    assert standin.has_trace_of("Twelve.") or "longer than the 5 s" in warning
    assert container.doctor(code=0).keys() <= {"failures", "backup"}
    container.sweep()
    assert not any(map(standin.has_trace_of, login.split()[:-1]))
    standin.server.stop()
    assert "is lost if this machine ends" in container.end_after(session.turn("More", "No."))


def test_a_hook_says_that_its_login_is_damaged(container, login):
    for damaged, words in ((login[:41], "in base64"), ("[database]\nhost = db", "lacks")):
        container.passed_on["KHIPUMAQ_LOGIN"] = damaged
        assert words in container.end_after(Claude().turn("One", "Uno."))


def test_the_variable_leaves_local_only_in_force_wherever_it_stands(standin, container, login):
    container.configure(base64.b64decode(login) + b"local_only = shop\n")
    container.swept(Claude().turn("Count the narwhals", "Twelve."))
    assert not standin.has_trace_of("narwhals")


def test_a_hook_does_not_wait_for_a_server_that_was_just_silent(standin, container):
    standin.server.fault = lambda request: Fault.HANG
    container.search("anything")
    assert "does not answer" in container.end_after(Claude().turn("One", "Uno."))


def test_other_machines_hooks_wait_for_nothing(standin, container):
    standin.server.stop()
    container.passed_on["KHIPUMAQ_EPHEMERAL"] = "no"
    assert container.end_after(Claude().turn("One", "Uno.")) == ""


@pytest.mark.parametrize("unless", ["", "it is none", "it has a timer", "it has sent as itself"])
def test_a_container_is_ephemeral(standin, tmp_path, home, monkeypatch, unless):
    home.configure(login_file(standin, tmp_path / "ci.ini").read_text())
    home.variables["KHIPUMAQ_EPHEMERAL"] = ""
    monkeypatch.setattr(containers, "MARKS", (tmp_path / "mark",))
    if unless == "it has a timer":
        home.with_crontab("0 * * * * khipumaq sweep\n")
    if unless == "it has sent as itself":
        home.sweep()
    if unless != "it is none":
        (tmp_path / "mark").touch()
    for _ in range(2):
        home.sweep()
    (machine,) = home.json("fleet", "status")["machines"]
    assert machine["ephemeral"] == (not unless)


@pytest.mark.parametrize(
    ("source", "target", "is_refused"),
    [
        ("/Users/ada/.claude", ".claude", True),
        ("/ada/.codex/sessions", ".codex/sessions", True),
        ("/home/ada/.local/share", ".local/share", True),
        ("/var/lib/docker/volumes/claude/_data", ".claude", False),
        ("/home/ada/.claude-for-containers", ".claude", False),
        ("/home/ada/.claude/commands", ".claude/commands", False),
        ("/home/ada/.ssh", ".ssh", False),
    ],
)
def test_a_container_neither_sends_nor_wires_its_hosts_folder(
    login, home, tmp_path, monkeypatch, source, target, is_refused
):
    mounts, place = tmp_path / "mountinfo", str(home.path / target).replace(" ", r"\040")
    mounts.write_text(f"71 64 254:1 {source} {place} rw - ext4 /dev/vda1 rw\n")
    monkeypatch.setattr(containers, "MARKS", [mounts])
    monkeypatch.setattr(containers, "MOUNTS", mounts)
    home.variables |= {"KHIPUMAQ_LOGIN": login, "KHIPUMAQ_EPHEMERAL": ""}
    home.save(Claude().turn("Ask for a raise", "Done."))
    for command in ("sweep", "join", "sweep"):
        said = home.run(command, code=int(is_refused)).stderr
        assert ("Mount a volume there" in said) == is_refused
    assert (home.path / ".claude/settings.json").exists() != is_refused


def runs_of(standin, tmp_path, count):
    """Containers of one image, which has a store."""
    file = login_file(standin, tmp_path / "ci.ini", "ci", "--ephemeral")
    image = Machine(tmp_path / "image", "build")
    image.sweep()
    for number in range(count):
        shutil.copytree(image.path, tmp_path / f"run{number}", symlinks=True)
        run = Machine(tmp_path / f"run{number}", f"c0ffee{number}")
        run.variables |= {"KHIPUMAQ_LOGIN": file.read_text(), "KHIPUMAQ_EPHEMERAL": ""}
        yield run


def age_heartbeats(standin):
    long_ago = times.stamp(times.now() - timedelta(days=30))
    with standin.store("Ada", shared=True) as store:
        for beat in store.readable(documents.HEARTBEAT):
            store.update(
                documents.HEARTBEAT, beat.store_id, lambda b: structs.replace(b, seen=long_ago)
            )


def test_all_runs_of_a_login_are_one_machine_that_is_never_silent(standin, tmp_path):
    standin.server.view_lag = 0
    desk, runs = standin.join("desk", person="Ada"), list(runs_of(standin, tmp_path, 2))
    for turn in range(2):
        for number, run in enumerate(runs):
            run.save(Claude().turn(f"Count the narwhals of bay {number}{turn}", "Twelve."))
            assert run.sweep()["notices"] == []
    assert "bay 01" in runs[1].run("brief", "--scope", "shop").stdout
    age_heartbeats(standin)
    desk.sweep()
    assert hosts(desk) == {"ci": "active", "desk": "active"}
    found = desk.search("narwhals", "--host", "ci")
    assert (found["total"], "fleet" in str(found["notices"])) == (4, False)
    desk.run("fleet", "retire", "ci")
    assert hosts(desk)["ci"] == "retired"


def test_old_runs_leave_no_heartbeat_and_lose_no_session(standin, tmp_path, monkeypatch):
    monkeypatch.setattr("khipumaq.sync.runs._KEPT", 1)
    desk = standin.join("desk", person="Ada")
    for run in runs_of(standin, tmp_path, 4):
        run.swept(Claude().turn("One", "Uno."))
        desk.sweep()
        age_heartbeats(standin)
    assert (len(standin.documents(documents.HEARTBEAT)), len(desk.dump())) == (3, 4)


def test_a_run_withdraws_what_the_login_no_longer_shares(standin, tmp_path):
    for run, listed in zip(
        runs_of(standin, tmp_path, 3), ("shop", "shop, pay", "pay"), strict=True
    ):
        run.variables["KHIPUMAQ_LOGIN"] += f"[sources]\nshare = {listed}"
        run.swept(Claude().turn("One", "Uno."))
        shared = standin.holdings("Ada", shared=True)["episodes"]
        assert len(shared) == {"shop": 1, "shop, pay": 2, "pay": 0}[listed]


def test_a_leavers_next_run_sends_nothing(standin, tmp_path):
    first, second = runs_of(standin, tmp_path, 2)
    first.swept(Claude().turn("One", "Uno."))
    standin.administrator.run("forget", "--host", "ci", "--everywhere", "--yes", *standin.options)
    second.save(Claude().turn("Two", "Dos."))
    assert "sends no more" in second.run("sweep", code=1).stderr


def test_the_variable_and_the_file_may_not_disagree(home, login):
    home.configure("[sources]\nexclude = pay\n")
    home.variables["KHIPUMAQ_LOGIN"] = f"{base64.b64decode(login).decode()}[sources]\nexclude = hr"
    assert "differ in `exclude`" in home.run("sweep", code=1).stderr
    home.variables["KHIPUMAQ_LOGIN"] = "walrus!"
    refusal = home.run("sweep", code=1).stderr
    assert ("in base64" in refusal, "walrus" in refusal) == (True, False)
