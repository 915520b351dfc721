"""A fleet store that cannot be used: the local store answers, and each cause has its message."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import trustme
from msgspec.structs import replace

from khipumaq.app.context import Context
from khipumaq.app.searching import search
from khipumaq.errors import SlowError
from khipumaq.results import as_json
from khipumaq.search.filters import Criteria
from khipumaq.store.arango import connect, documents, queries, schema
from khipumaq.store.arango.aql import Aql
from khipumaq.store.timeouts import Timeouts
from tests.arangodb import Fault, Server
from tests.support.fleet import Fleet, at_request, is_probe, made_up_password
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude

LOCAL_ONLY = "local store only"


@pytest.fixture
def laptop(standin):
    standin.join("server").swept(Claude().turn("walrus", "From the server."))
    laptop = standin.join("laptop")
    laptop.swept(Claude().turn("walrus", "From the laptop."))
    return laptop


def assert_explained(machine, *words, code=1):
    """Both a sweep and a search say it, and neither loses or hides this machine's sessions."""
    machine.save(Claude().turn("narwhal", "Kept."))
    swept = machine.run("sweep", code=code)
    answer = machine.search("narwhal")
    assert answer["total"] == 1
    for text in (" ".join(swept.output.split()), answer["notices"][0]):
        assert all(word in text for word in words), text
    assert LOCAL_ONLY in answer["notices"][0]
    return swept.output + str(answer)


def test_every_question_is_answered_locally_with_a_notice(standin, laptop):
    standin.server.stop()
    (hit,) = (answer := laptop.search("walrus"))["hits"]
    others = (["recall", hit["key"]], ["show", hit["session_id"]], ["sessions"], ["describe"])
    for each in (answer, *(laptop.json(*command) for command in others)):
        assert "unreachable: connection refused" in each["notices"][0]
    assert LOCAL_ONLY in laptop.run("dump").stderr
    assert LOCAL_ONLY in laptop.run("recall", "elsewhere", code=1).stderr
    assert "unreachable" in laptop.run("fleet", "status", code=1).stderr


def test_a_running_server_follows_the_fleet_store_away_and_back(standin, laptop):
    standin.server.stop()
    laptop.sweep()
    with Mcp(laptop) as server:
        assert "unreachable or unusable at the last upload" in server.greeting["instructions"]
        assert server.call("search", query="walrus")["total"] == 1
        standin.server.start()
        assert server.call("search", query="walrus")["total"] == 2


@pytest.mark.parametrize("fault", [Fault.CUT_REPLY, Fault.UNAVAILABLE])
def test_a_failure_at_any_point_of_a_search_leaves_it_to_the_local_store(standin, laptop, fault):
    for number in range(1, 50):
        standin.server.fault = at_request(number, lambda: fault, lambda r: not is_probe(r))
        answer = laptop.search("walrus")
        if not answer["notices"]:
            break
        assert (answer["total"], LOCAL_ONLY in answer["notices"][0]) == (1, True)
    assert (number, answer["total"]) == (4, 2)


@pytest.fixture
def waits(monkeypatch):
    """The patience of each question, which stands in for timing it."""
    given = []
    monkeypatch.setattr(
        "khipumaq.store.arango.connect",
        lambda database, timeouts: given.append(timeouts) or connect(database, timeouts),
    )
    return given


@pytest.mark.parametrize("hangs_on", [b"", b"kq_"])
def test_a_silent_server_is_waited_for_once_and_then_only_glanced_at(
    standin, laptop, waits, hangs_on
):
    standin.server.fault = lambda request: Fault.HANG if hangs_on in request.body else None
    for _ in range(3):
        assert "does not answer" in laptop.search("walrus")["notices"][0]
    assert [timeouts.silence for timeouts in waits] == [1.2, 0.2, 0.2]
    standin.server.fault = lambda request: None
    os.utime(laptop.path / ".local/state/khipumaq/fleet-silent", (0, time.time() - 301))
    assert (laptop.search("walrus")["total"], waits[-1]) == (2, waits[0])


# Nothing is wired here, which fails doctor whatever the database does.
@pytest.mark.parametrize(("command", "code"), [(["doctor"], 1), (["fleet", "status"], 0)])
def test_a_verdict_on_the_database_gives_it_the_time_that_a_sweep_does(
    standin, laptop, waits, command, code
):
    standin.server.fault = lambda request: Fault.HANG
    laptop.search("walrus")
    standin.server.fault = lambda request: None
    laptop.run(*command, code=code)
    laptop.search("walrus")
    first, verdict, *later = (timeouts.silence for timeouts in waits)
    assert (first, verdict, set(later)) == (1.2, 5, {1.2})


def test_a_server_that_hangs_on_searches_alone_is_given_up_on(standin, laptop, waits, monkeypatch):
    standin.server.fault = lambda request: Fault.HANG if b"SEARCH" in request.body else None
    monkeypatch.setattr("khipumaq.app.stores.USUAL_SECONDS", 2)
    for _ in range(2):
        answer = as_json(search(Context(laptop.env, fleet_seconds=2), "walrus", Criteria()))
        assert (answer["total"], LOCAL_ONLY in answer["notices"][0]) == (1, True)
    assert [timeouts.total for timeouts in waits] == [2, 1]
    standin.server.fault = lambda request: None
    laptop.sweep()
    assert (laptop.search("walrus")["total"], waits[-1].silence) == (2, 1.2)


def test_a_slow_answer_from_a_live_server_is_waited_for(standin):
    answered = threading.Event()

    def hold_until_probed(request):
        if b"DATE_NOW" in request.body:
            assert answered.wait(30)
        elif sum(map(is_probe, standin.server.requests)) > 5:
            answered.set()

    standin.server.fault = hold_until_probed
    with connect(standin.root, Timeouts(silence=1, answer=60)) as connection:
        assert connection.one(queries.NOW, float) > 0


def test_a_query_that_the_server_ends_for_its_time_is_slow_and_not_broken(standin):
    # The time allowed for sending this much lets the server be the first to give up.
    query = Aql("RETURN [SLEEP(60), @padding]", {"padding": "x" * 10**6})
    with connect(standin.root, Timeouts(30, answer=0.05)) as connection, pytest.raises(SlowError):
        connection.rows(query, object)


def test_a_cursor_outlasts_a_batch_that_is_slow_to_arrive(standin):
    def take_most_of_a_minute(request):
        standin.server.clock_offset += 45

    standin.server.fault = take_most_of_a_minute
    numbers = list(range(2500))
    with connect(standin.root, Timeouts(silence=600, answer=60)) as connection:
        assert connection.rows(Aql("FOR n IN @all RETURN n", {"all": numbers}), int) == numbers


def test_a_hook_does_not_wait_for_a_silent_server(standin, laptop):
    release = threading.Event()
    standin.server.fault = lambda request: None if release.wait(60) else Fault.HANG
    path = laptop.save(Claude().turn("narwhal", "Done."))
    hook = laptop.start("ingest", "claude-session", "--json", stdin=subprocess.PIPE)
    out, _ = hook.communicate(json.dumps({"transcript_path": str(path)}).encode(), timeout=50)
    release.set()
    assert (json.loads(out)["episodes"], json.loads(out)["notices"]) == (1, [])
    laptop.run("fleet", "push")


@pytest.mark.parametrize("command", [["search", "x"], ["sweep"], ["describe"]])
def test_without_a_database_its_driver_is_not_loaded(home, command):
    program = [sys.executable, "-X", "importtime", "-m", "khipumaq", *command]
    imported = subprocess.run(program, env=home.env, capture_output=True, check=True).stderr
    assert (b"khipumaq.store.sqlite" in imported, b"arango" in imported) == (True, False)


def test_a_wrong_password_is_named_and_shown_nowhere(laptop):
    wrong = made_up_password()
    laptop.change_setting("user_password", wrong)
    said = assert_explained(laptop, "refused the password", "db-config.ini")
    assert wrong.encode() not in said.encode() + laptop.everything_stored()


def test_a_missing_database_is_told_from_a_wrong_password(standin, laptop):
    laptop.change_setting("database", "elsewhere")
    assert_explained(laptop, "has no database `elsewhere`", "fleet init")
    laptop.change_setting("user_name", "root")
    laptop.change_setting("user_password", standin.password)
    assert "has no database `elsewhere`." in laptop.run("sweep", code=1).stderr


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("port", "eighty", "`port` under [database] must be"),
        ("host", "", "lacks `host`"),
        ("tls", "yes", "does not speak TLS"),
        ("ca_file", "missing.pem", "No such file"),
        ("ca_file", "db-config.ini", "holds no PEM certificate"),
    ],
)
def test_a_wrong_setting_is_named_and_stops_no_local_work(laptop, key, value, words):
    laptop.change_setting(key, value)
    assert_explained(laptop, words, "db-config.ini")


def test_an_unknown_host_is_an_outage(laptop, monkeypatch):
    def unknown(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    laptop.change_setting("host", "localhost")
    assert_explained(laptop, "its name is not known", code=0)


def test_another_kind_of_server_is_named_as_that(laptop):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Quiet) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        laptop.change_setting("port", other.server_port)
        assert_explained(laptop, "is not ArangoDB")
        other.shutdown()


def test_a_machine_without_rights_is_told_how_to_get_them(standin, laptop):
    with standin.connected("_system") as system:
        system.db.update_permission(
            laptop.user, "ro", standin.name, standin.person().shared.collection
        )
    assert f"fleet add-user {laptop.user}" in laptop.run("sweep", code=1).stderr
    assert standin.administer("add-user", laptop.user)["changed"]
    laptop.sweep()


def test_an_older_machine_keeps_its_outbox_until_it_is_upgraded(standin, laptop, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(schema, "VERSION", schema.VERSION + 1)
        assert "`khipumaq fleet init`" in laptop.run("sweep", code=1).stderr
        with standin.connected() as connection:
            directory = schema.read_directory(connection)
            schema.write_directory(connection, replace(directory, version=schema.VERSION))
    before = standin.server.snapshot(standin.name)
    assert_explained(laptop, "newer than this khipumaq", "Upgrade", "outbox")
    assert standin.server.snapshot(standin.name) == before
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    assert laptop.sweep()["fleet"]["sent"] > 0
    assert laptop.search("narwhal")["notices"] == []


def test_a_damaged_record_in_the_fleet_leaves_the_search_to_the_local_store(standin, laptop):
    standin.write(each | {"record": {"ts": 1}} for each in standin.documents(documents.EPISODE))
    assert "damaged record" in laptop.search("walrus")["notices"][0]


@pytest.fixture
def secured(tmp_path):
    authority, password = trustme.CA(), made_up_password()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "key")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with Server(password, keyfile=tmp_path / "key") as server:
        fleet = Fleet(server.url, password, tmp_path, server)
        fleet.options += ["--ca-file", tmp_path / "ca.pem"]
        yield fleet.init().join("laptop")


def test_tls_trusts_the_configured_ca_whatever_the_environment_says(secured, tmp_path):
    secured.variables |= {
        "REQUESTS_CA_BUNDLE": str(tmp_path / "other.pem"),
        "HTTPS_PROXY": "http://127.0.0.1:1",
    }
    secured.save(Claude().turn("walrus", "Done."))
    assert secured.sweep()["fleet"]["sent"] > 0
    assert secured.search("walrus")["notices"] == []


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("ca_file", "../../../other.pem", "unable to get local issuer"),
        ("ca", "", "unable to get local issuer"),
        ("host", "localhost", "Hostname mismatch"),
    ],
)
def test_a_bad_certificate_is_named(secured, key, value, words):
    secured.change_setting(key, value)
    assert_explained(secured, "certificate that cannot be trusted", words, "`ca_file`")


def test_plain_http_to_a_tls_port_points_at_tls(secured):
    secured.change_setting("ca", "")
    secured.change_setting("tls", "no")
    assert_explained(secured, "`tls`", code=0)
