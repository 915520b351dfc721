import shutil

import pytest

from tests.support.workstation import home

__all__ = ["home"]

GIT = shutil.which("git")


@pytest.fixture(autouse=True)
def _with_git(home):
    (home.bin / "git").symlink_to(GIT)
