"""The forms that the settings of OpenCode, Copilot CLI and Pi take."""

import json

import pytest

OPENCODE = ".config/opencode/opencode.json"
COPILOT = ".copilot/mcp-config.json"
OTHER = {"type": "remote", "url": "http://127.0.0.1:9"}
OLD = {"type": "local", "command": ["old"]}


@pytest.mark.parametrize(
    ("mcp", "is_nested"),
    [
        ({"servers": {"other": OTHER}}, True),
        ({"servers": {"khipumaq": OLD}}, True),
        ({"servers": {"khipumaq": OLD}, "khipumaq": OLD}, True),
        ({"servers": {"other": OTHER}, "khipumaq": OLD}, False),
        ({"servers": OTHER}, False),
    ],
)
def test_opencode_gets_one_entry_in_the_form_of_its_place(home, mcp, is_nested):
    home.write(OPENCODE, json.dumps({"mcp": mcp}))
    home.install()
    now = home.read(OPENCODE)["mcp"]
    assert ("khipumaq" in now["servers"], "khipumaq" in now) == (is_nested, not is_nested)
    entry = (now["servers"] if is_nested else now)["khipumaq"]
    assert (entry["command"][-2:], "enabled" in entry) == (["serve", "--text"], not is_nested)
    assert not home.install()["changed"]
    home.run("uninstall")
    left = home.read(OPENCODE)
    assert "khipumaq" not in str(left)
    assert (OTHER["url"] in str(left)) == (OTHER["url"] in str(mcp))


def test_copilots_tools_stay_as_the_person_narrowed_them(home):
    home.write(COPILOT, json.dumps({"mcpServers": {"khipumaq": {"tools": ["search"]}}}))
    home.install()
    assert home.read(COPILOT)["mcpServers"]["khipumaq"]["tools"] == ["search"]


@pytest.mark.parametrize(
    ("client", "file", "settings"),
    [
        ("opencode", OPENCODE, {"mcp": {"servers": {"khipumaq": {"disabled": True}}}}),
        ("copilot", ".copilot/settings.json", {"disabledMcpServers": ["khipumaq"]}),
        ("pi", ".pi/agent/mcp.json", {"mcpServers": {"khipumaq": {"enabled": False}}}),
    ],
)
def test_doctor_says_that_the_server_is_turned_off(home, client, file, settings):
    home.write(file, json.dumps(settings))
    home.install()
    assert "khipumaq server" in home.doctor(code=1)[client]["detail"]
