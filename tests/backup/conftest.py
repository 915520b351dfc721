import pytest


@pytest.fixture
def backup(home):
    return home.store.with_name("backup")


@pytest.fixture
def disk(home, tmp_path):
    home.configure(f"[backup]\nfolder = {tmp_path / 'disk'}")
    return tmp_path / "disk"
