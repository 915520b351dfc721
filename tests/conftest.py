import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support import isolation
from tests.support.client_homes import ClientHomes
from tests.support.home import Home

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
    scratch = tempfile.TemporaryDirectory(prefix="khipumaq-tests-")
    config.add_cleanup(scratch.cleanup)
    isolation.enforce(scratch.name)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a HOME of its own."""
    home = Home(tmp_path / "home")
    monkeypatch.setenv("HOME", os.fspath(home.path))
    return home


@pytest.fixture(scope="session")
def client_homes(tmp_path_factory):
    return ClientHomes(tmp_path_factory.mktemp("client-homes"))
