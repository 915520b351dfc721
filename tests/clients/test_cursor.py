"""Cursor's agent transcripts."""

import os

import pytest

from tests.support.home import said
from tests.support.other_clients import Cursor


def test_only_the_query_is_a_prompt_and_its_time_is_read(home):
    context = "<timestamp>Sunday, Jul 26, 2026, 12:06 AM (UTC+5:30)</timestamp>\n<rules>x</rules>\n"
    (episode,) = home.swept(Cursor().user("why </user_query>?", context).reply("So."))
    assert said([episode]) == [("why </user_query>?", "So.")]
    assert episode["ts"] == "2026-07-25T18:36:00.000Z"


def test_without_times_each_line_has_that_of_the_file_when_it_was_read(home):
    session = Cursor()
    for day in (1, 2):
        os.utime(session.turn("yes", "Done.").save(home), (0, 1_772_323_200 + day * 86_400))
        home.sweep()
    assert [episode["ts"][:10] for episode in home.dump()] == ["2026-03-02", "2026-03-03"]
    home.assert_sound()


def test_a_closing_line_that_is_taken_back_starts_no_new_chain(home):
    session = Cursor()
    for prompt in ("one", "two"):
        episodes = home.swept(session.turn(prompt, "Done.").add(type="turn_ended"))
        session.records.pop()
    assert (len(episodes), len(home.archived())) == (2, 1)


def test_the_folder_is_found_on_disk(home, tmp_path):
    (folder := tmp_path / "src/My site.v2").mkdir(parents=True)
    (episode,) = home.swept(Cursor(str(folder), trusted=False).turn("one", "First."))
    assert episode["project"] == "My site.v2"


@pytest.mark.parametrize(("secret", "other"), [("a/payroll", "a-payroll"), ("a/給与", "a")])
def test_of_two_folders_that_fit_the_excluded_one_is_not_overlooked(home, tmp_path, secret, other):
    for name in (secret, other):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
    home.configure(f"[sources]\nexclude = {secret[2:]}")
    assert home.swept(Cursor(str(tmp_path / secret), trusted=False).turn("pay", "High.")) == []


def test_a_folder_that_is_gone_is_told_by_a_tools_path(home):
    session = Cursor("/gone/my-shop", trusted=False).user("read")
    session.tool("Read", path="/etc/hosts").tool("Read", path="/gone/my-shop/src/a.py")
    assert [episode["project"] for episode in home.swept(session)] == ["my-shop"]


def test_without_any_clue_exclusions_go_by_the_folders_name(home):
    home.configure("[sources]\nexclude = payroll")
    sessions = [Cursor(f"/gone/{name}", trusted=False).user(name) for name in ("payroll", "shop")]
    assert [(e["user_message"], e["project"]) for e in home.swept(*sessions)] == [
        ("shop", "unknown")
    ]
