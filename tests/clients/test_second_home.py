"""Real people's sessions of Copilot CLI and Pi."""

import shutil

import pytest

from tests.support.client_homes import unpack
from tests.support.isolation import TEST_DATA
from tests.support.other_clients import requests, unknown_kinds

ARCHIVE = TEST_DATA / "second-home.tar.xz"
pytestmark = pytest.mark.skipif(
    not ARCHIVE.exists(), reason="second-home.tar.xz is not in $KHIPUMAQ_TEST_DATA"
)


@pytest.mark.parametrize(
    ("client", "prompts", "replies", "calls", "output"),
    [("copilot", 3, 10, 68, 19_299), ("pi", 16, 16, 194, 34_299)],
)
def test_all_that_was_said_is_stored(home, tmp_path, client, prompts, replies, calls, output):
    unpack(ARCHIVE, tmp_path / "all")
    shutil.move(tmp_path / f"all/.{client}", home.path)
    episodes = home.swept()
    assert len({episode["user_message"] for episode in episodes}) == prompts
    assert sum(bool(episode["response"]) for episode in episodes) == replies
    assert sum(len(episode["steps"]) for episode in episodes) == calls
    assert sum(request.tokens.output for request in requests(home)) == output
    assert unknown_kinds(home) == set()
    home.assert_sound()
