"""Who gets an answer, and the two commands from start to stop."""

import signal
import socket
import sys
from pathlib import Path

import pytest

from khipumaq.web.server import QUESTIONS
from tests.support.browsing import bearer, serving
from tests.support.home import Home
from tests.support.transcripts import Claude
from tests.support.workstation import wait_for

SESSION = Claude().turn("A private walrus", "Done.")
PATHS = ["/", "/time", "/static/js/main.js", *(f"/api/{name}" for name in QUESTIONS)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("guarded"))
    home.swept(SESSION)
    with serving(home) as site:
        yield site


def test_no_question_is_answered_without_the_token(site):
    for path in (f"/api/{name}" for name in (*QUESTIONS, "token")):
        for response in (
            site.request(path),
            site.request(f"{path}?token={site.token}"),
            site.request(path, bearer("")),
            site.request(path, bearer(f"é{site.token}")),
            site.request(path, bearer(site.token[:-1])),
        ):
            assert response.status == 403
            assert "Open the whole address" in response.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
        ({"Host": "localhost:80@rebound.example"}, 421),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
    ],
)
def test_only_the_page_itself_may_ask(site, headers, status):
    response = site.request("/api/sessions", site.credentials | headers)
    assert (response.status, "walrus" in response.text) == (status, status == 200)


def test_a_link_from_elsewhere_opens_the_page_but_a_frame_does_not(site):
    for kind, status in (("document", 200), ("iframe", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": kind}
        assert site.request(f"/?token={site.token}", headers).status == status


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
def test_it_only_reads(site, method):
    assert site.request("/api/sessions", site.credentials, method).status == 405


def test_every_response_has_the_policy_and_is_not_cached(site):
    for response in (site.request("/"), *(site.request(path, site.credentials) for path in PATHS)):
        policy = response.getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none';")
        assert "unsafe" not in policy
        assert response.getheader("Cache-Control") == "no-store"


def test_only_the_pages_own_files_are_served(site):
    for path in ("/static/../app.py", "/static/%2e%2e/app.py", "/static//etc/passwd"):
        assert site.request(path, site.credentials).status == 404


def test_it_listens_on_loopback_alone(site):
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{site.port:04X}")]
    assert listening == [f"0100007F:{site.port:04X}"]


@pytest.mark.parametrize(
    ("name", "params", "status", "advice"),
    [
        ("search", {"q": "a", "limit": "many"}, 400, "whole number"),
        ("search", {"q": "a", "limit": "9" * 30}, 400, "at most"),
        ("search", {"q": "a", "error": "nan"}, 400, "from 0 to 100"),
        ("search", {"q": "a", "error": "high"}, 400, "must be a number"),
        ("sessions", {"since": "soon"}, 400, "Give a date"),
        ("session", {"id": "nothing"}, 404, "No session starts with"),
        ("thread", {"id": SESSION.id, "offset": -1}, 400, "at least 0"),
        ("episode", {}, 400, "is empty"),
        ("similar", {"like": SESSION.id, "unlike": SESSION.id}, 400, "both like and unlike"),
        ("nothing", {}, 404, "Reload"),
    ],
)
def test_a_bad_question_is_told_why(site, name, params, status, advice):
    assert advice in site.ask(name, status, **params)["error"]


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with home.start("web", "--no-open", "--port", port) as process:
            assert f"port {port}: it is in use" in process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1


def test_the_browser_is_given_a_token_that_works_once(home):
    opened = home.path / "opened"
    script = f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])\n"
    home.write("browser", script).chmod(0o700)
    home.variables["BROWSER"] = str(home.path / "browser")
    with serving(home, "web") as site:
        path = wait_for(lambda: opened.exists() and opened.read_text()).removeprefix(site.base)
        assert site.token not in path
        ticket = bearer(path.removeprefix("/?token="))
        assert site.request("/api/sessions", ticket).status == 403
        assert site.request("/api/token", ticket).text == site.token
        assert site.request("/api/token", ticket).status == 403
    assert not home.store.exists()


@pytest.mark.slow
def test_the_demo_reads_nothing_of_the_persons_and_leaves_nothing_when_killed(home, tmp_path):
    home.save(SESSION)
    home.variables["TMPDIR"] = str(scratch := tmp_path / "scratch")
    scratch.mkdir()
    with serving(home, "demo", "--no-open", "two", "words") as site:
        assert "?q=two+words&" in site.url
        assert site.ask("search", q="walrus")["hits"] == []
        assert list(scratch.iterdir())
        assert "Traceback" not in site.stop(signal.SIGTERM)
        assert site.process.returncode == 0
    assert list(scratch.iterdir()) == []
    assert [path.name for path in home.path.iterdir()] == [".claude"]
