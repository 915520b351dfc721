import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.arangodb import Server
from tests.support import isolation
from tests.support.client_homes import ClientHomes
from tests.support.fleet import Fleet, made_up_password
from tests.support.home import Home

pytest_plugins = ["tests.support.shop"]

QUICK = "not (browser or clients or faults or fleet or model or slow)"

# Derandomised: every run tries the same examples.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.args_source is config.ArgsSource.TESTPATHS and not (
        config.option.markexpr or config.option.keyword
    ):
        config.option.markexpr = QUICK

    if config.getoption("dist") != "no" and not hasattr(config, "workerinput"):
        # This process runs no test, and each that does must first see the real environment.
        return
    scratch = tempfile.TemporaryDirectory(prefix="khipumaq-tests-")
    config.add_cleanup(scratch.cleanup)
    isolation.enforce(scratch.name)


def pytest_report_header():
    return f"ArangoDB: {isolation.ARANGO_URL or 'the stand-in'}"


def pytest_itemcollected(item):
    """Mark the tests of a fleet, and those of the release, whose files must not change."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if {"fleet", "standin"} & set(item.fixturenames) or parameters.get("pair") == "fleet":
        item.add_marker("fleet")
    if item.path.parent.name == "release":
        item.add_marker("slow")


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr == QUICK:
        terminalreporter.line("These were the quick tests. CONTRIBUTING.md says how to run all.")
    for name, proves in isolation.PUBLIC_DATA.items():
        if not (isolation.TEST_DATA / name).exists():
            terminalreporter.line(
                f"Not tested: {proves}. That needs {name}; see “Public data” in CONTRIBUTING.md.",
                yellow=True,
            )


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a HOME of its own, and runs there: a question reads the current folder."""
    home = Home(tmp_path / "home")
    monkeypatch.setenv("HOME", os.fspath(home.path))
    monkeypatch.chdir(home.path)
    return home


@pytest.fixture(params=["sqlite", "fleet"])
def pair(request, home):
    """Whoever has the transcripts, and whoever asks: in a fleet, another machine."""
    if request.param == "sqlite":
        return home, home
    fleet = request.getfixturevalue("fleet")
    return fleet.join("laptop"), fleet.join("server")


@pytest.fixture(scope="session")
def client_homes(tmp_path_factory):
    return ClientHomes(tmp_path_factory.mktemp("client-homes"))


@pytest.fixture
def standin(tmp_path):
    """A fleet store on the stand-in, for tests that stop the server or look into it."""
    password = made_up_password()
    with Server(password) as server:
        yield Fleet(server.url, password, tmp_path, server).init()


@pytest.fixture
def fleet(request, tmp_path):
    """A fleet store on the real server, if one is named."""
    if not isolation.ARANGO_URL:
        yield request.getfixturevalue("standin")
        return
    fleet = Fleet(isolation.ARANGO_URL, isolation.ARANGO_PASSWORD, tmp_path)
    yield fleet.init()
    fleet.drop()
