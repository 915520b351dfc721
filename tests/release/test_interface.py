"""The release's commands, options, tools and fields keep their names and types. More may come."""

import json

import pytest

from tests.release import interface
from tests.release.machines import INTERFACE, Machine

RELEASED = json.loads(INTERFACE.read_bytes())


@pytest.mark.parametrize("command", RELEASED["options"])
def test_a_command_keeps_its_options(tmp_path, command):
    options = interface.options_of(Machine(tmp_path), command)
    assert RELEASED["options"][command].items() <= options.items()


def test_the_tools_keep_their_arguments(tmp_path):
    tools = interface.tools_of(Machine(tmp_path))
    for name, then in RELEASED["tools"].items():
        now = tools[name]
        assert set(now["required"]) <= set(then["required"]), name
        assert now["read_only"] == then["read_only"], name
        for argument, types in then["arguments"].items():
            assert set(types) <= set(now["arguments"].get(argument, ())), (name, argument)


@pytest.mark.parametrize("subject", RELEASED["answers"])
def test_answers_keep_their_fields(release, subject):
    answers = interface.ANSWERS[subject](release)
    assert [
        f"{question}: {broken}"
        for question, fields in RELEASED["answers"][subject].items()
        for broken in interface.broken_fields(answers[question], fields)
    ] == []


@pytest.mark.parametrize(
    "later",
    [
        {"total": 1},
        {"total": "1", "hits": [{"key": "a", "title": None}]},
        {"total": 1.5, "hits": [{"key": "a", "title": None}]},
        {"total": None, "hits": [{"key": "a", "title": None}]},
        {"total": 1, "hits": []},
        {"total": 1, "hits": [{"key": "a"}]},
        {"total": 1, "hits": [{"key": "a", "title": None}, {"title": None}]},
    ],
)
def test_a_lost_or_retyped_field_is_noticed_and_a_new_one_allowed(later):
    then = interface.fields_of({"total": 1, "hits": [{"key": "a", "title": None}]})
    assert interface.broken_fields(interface.fields_of(later), then)
    grown = {"total": 2, "hits": [{"key": "b", "title": "B", "passages": []}], "order": "best"}
    assert not interface.broken_fields(interface.fields_of(grown), then)


def test_the_exit_codes_keep_their_meaning(tmp_path):
    machine = Machine(tmp_path)
    machine.run("recall", "no-such-key", code=1)
    machine.run("sweep", "--no-such-option", code=2)
    for shell in ("bash", "zsh", "fish"):
        assert machine.run("completion", shell)
