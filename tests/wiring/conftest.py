import pytest

from tests.support.workstation import Workstation


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """`install` looks for clients and systemd on the PATH, so no test here has the real one."""
    home = Workstation(tmp_path)
    for name, value in home.variables.items():
        monkeypatch.setenv(name, value)
    yield home
    home.close()
