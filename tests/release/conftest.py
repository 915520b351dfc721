import pytest

from tests.release.machines import Release

pytest.register_assert_rewrite("tests.release.comparing")


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "release")
