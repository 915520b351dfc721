"""What Codex has imported from Claude Code is stored once."""

import pytest

from tests.support.home import said
from tests.support.transcripts import Claude, Codex, note_import

TURNS = [("Why Decimal?", "Floats lose cents."), ("And tax?", "Per line.")]
OWN = ("Now the cart", "It is fixed.")


def original():
    return Claude().turn(*TURNS[0]).turn(*TURNS[1])


def clients(home):
    return sorted((each["client"], each["episodes"]) for each in home.json("sessions")["sessions"])


def test_without_its_original_an_import_is_the_record(home):
    call = "[external_agent_tool_call: Bash]\ncommand: ls\n[/external_agent_tool_call]"
    episodes = home.swept(Codex().imported(TURNS[0], ("And tax?", f"Per line.\n\n{call}")))
    assert said(episodes)[:2] == TURNS
    assert [step["command"] for each in episodes for step in each["steps"]] == ["ls"]
    home.assert_sound()


@pytest.mark.parametrize("order", [1, -1])
def test_the_original_takes_the_place_of_its_import(pair, order):
    laptop, asker = pair
    first, second = (Codex().imported(*TURNS), original())[::order]
    held = [episode["key"] for episode in laptop.swept(first)]
    laptop.swept(second)
    assert (said(asker.dump()), clients(asker)) == (TURNS, [("claude-code", 2)])
    assert {asker.json("recall", key)["client"] for key in held} == {"claude-code"}
    laptop.assert_sound()


@pytest.mark.parametrize("order", [1, -1])
def test_what_follows_an_import_stays(home, order):
    for each in (Codex().imported(*TURNS).turn(*OWN), original())[::order]:
        home.swept(each)
    assert sorted(said(home.dump())) == sorted([*TURNS, OWN])
    assert clients(home) == [("claude-code", 2), ("codex", 1)]
    home.assert_sound()


def test_two_imports_of_one_session_are_stored_once(home):
    assert said(home.swept(Codex().imported(*TURNS), Codex().imported(*TURNS))) == TURNS


OTHER = ("Style the cart", "It is blue.")


@pytest.mark.parametrize("order", [1, -1])
def test_a_turn_gives_way_only_once_the_original_has_it(pair, order):
    laptop, asker = pair
    session = Claude().turn(*TURNS[0]).user(TURNS[1][0])
    for each in (Codex().imported(*TURNS, OWN), session)[::order]:
        laptop.swept(each)
    assert clients(asker) == [("claude-code", 2), ("codex", 2)]
    laptop.swept(session.reply(TURNS[1][1]).turn(*OWN))
    assert (said(asker.dump()), clients(asker)) == ([*TURNS, OWN], [("claude-code", 3)])
    laptop.assert_sound()


@pytest.mark.parametrize("order", [1, -1])
def test_a_session_that_opens_alike_neither_hides_an_import_nor_takes_it_along(home, order):
    unrelated = Claude().turn(*TURNS[0]).turn(*OTHER)
    for each in (Codex().imported(*TURNS), unrelated)[::order]:
        home.swept(each)
    assert sorted(said(home.dump())) == sorted([*TURNS, OTHER])
    home.run("forget", unrelated.id, "--yes")
    assert TURNS[1] in said(home.dump())


def test_the_original_is_found_behind_a_session_that_opens_alike(home):
    for each in (Claude().turn(*TURNS[0]).turn(*OTHER), original(), Codex().imported(*TURNS)):
        home.swept(each)
    assert clients(home) == [("claude-code", 2), ("claude-code", 2)]


def test_forget_goes_by_the_source_that_codex_names(home):
    alike, session, copy = Claude().turn(*TURNS[0]), original(), Codex().imported(*TURNS)
    note_import(home, session, copy)
    home.swept(alike, session, copy.turn(*OWN))
    home.run("forget", alike.id, "--yes")
    assert OWN in said(home.dump())
    home.run("forget", session.id, "--yes")
    assert home.dump() == []


def test_forgetting_a_shorter_original_takes_its_import(home):
    home.swept(session := Claude().turn(*TURNS[0]), Codex().imported(*TURNS))
    home.run("forget", session.id, "--yes")
    assert not home.has_trace_of("Floats lose")


@pytest.mark.parametrize("order", [1, -1])
def test_notices_errors_and_unanswered_steps_of_an_import_give_way_too(home, order):
    call = "[external_agent_tool_call: Bash]\ncommand: ls\n[/external_agent_tool_call]"
    notice = "<task-notification>done</task-notification>"
    session = Claude().turn(*TURNS[0]).bash("ls").user(notice).bash("ls").queued("and VAT")
    session.reply("Too.").user("Go on").reply("API Error", model="<synthetic>")
    turns = [(TURNS[0][0], f"{TURNS[0][1]}\n\n{call}"), (notice, call), (notice, "Too.")]
    for each in (Codex().imported(*turns, ("Go on", "API Error")), session)[::order]:
        home.swept(each)
    assert [client for client, _ in clients(home)] == ["claude-code"]
    home.assert_sound()


def test_the_same_words_said_to_codex_are_no_import(home):
    assert len(home.swept(original(), Codex().turn(*TURNS[0]))) == 3


def test_forgetting_by_a_text_takes_the_import_too(home):
    home.swept(original(), Codex().imported(*TURNS))
    home.run("forget", "--matching", "Floats lose", "--yes")
    assert home.swept() == []
    assert not home.has_trace_of("Floats lose")


def test_forgetting_the_original_does_not_bring_its_import_out(home):
    home.swept(session := original(), Codex().imported(*TURNS))
    home.run("forget", session.id, "--yes")
    home.run("reindex")
    assert home.swept() == []


@pytest.mark.parametrize("order", [1, -1])
def test_an_original_and_its_import_on_two_machines_are_one_in_the_fleet(fleet, order):
    machines = [fleet.join("laptop"), fleet.join("desk")]
    for machine, each in zip(
        machines, (Codex().imported(*TURNS), original())[::order], strict=True
    ):
        machine.swept(each)
    for machine in machines:
        machine.sweep("--all")
        assert (said(machine.dump()), clients(machine)) == (TURNS, [("claude-code", 2)])
        machine.run("check")
