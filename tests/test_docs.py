"""The manual against the program."""

import inspect
import re
from pathlib import Path

import click
import pytest

from khipumaq.cli.main import COMMANDS, main
from khipumaq.clients.table import load_settings
from khipumaq.mcp.tools import Coordinating, InsightTools, Tools
from tests.support.transcripts import Claude

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))
MANUAL = "\n".join(page.read_text() for page in PAGES)


def section(name):
    (found,) = [text for text in re.split(r"\n#+ ", MANUAL) if re.match(rf"`{name}[` ]", text)]
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_described_with_exactly_its_options(name):
    command = main.get_command(None, name)
    options = {
        flag
        for each in getattr(command, "commands", {name: command}).values()
        for option in each.params
        if isinstance(option, click.Option) and not option.hidden
        for flag in (*option.opts, *option.secondary_opts)
    }
    assert set(re.findall(r"`(--[a-z-]+)`", section(name))) == options


@pytest.mark.parametrize("group", [("fleet",), ("snapshot",), ("ingest",)])
def test_no_summary_is_cut_short_in_a_terminal_of_80_columns(home, group):
    listed = home.run(*group, "--help", terminal_width=78).stdout.partition("Commands:")[2]
    assert listed
    assert [line for line in listed.splitlines() if line.endswith("...")] == []


TOOLS = {
    name: tool
    for family in (Tools, InsightTools, Coordinating)
    for name, tool in vars(family).items()
    if not name.startswith("_")
}


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tool_is_described_with_exactly_its_arguments(tool):
    (row,) = re.findall(rf"^\| `{tool}` \|(.*)", section("serve"), re.MULTILINE)
    parameters = inspect.signature(TOOLS[tool]).parameters
    assert re.findall(r"`(\w+)`", row) == [p for p in parameters if p not in ("self", "call")]


def test_every_field_of_an_answer_is_described(home):
    (episode,) = home.swept(Claude().user("walrus").bash("ls").reply("Done."))
    found, listed = home.search("walrus"), home.json("sessions")
    for name, answers in {
        "sweep": [home.sweep()],
        "search": [found, *found["hits"]],
        "recall": [episode, *episode["steps"]],
        "sessions": [listed, *listed["sessions"]],
        "describe": [home.json("describe")],
    }.items():
        assert {field for answer in answers for field in answer} <= set(
            re.findall(r"\w+", section(name))
        )


def test_every_field_of_forget_snapshot_and_check_is_described(home, tmp_path):
    home.swept(session := Claude().turn("walrus", "Done."))
    both = [home.json("snapshot", verb, tmp_path / "file") for verb in ("export", "import")]
    redacted = home.json("redact", "walrus", "--yes")
    home.sql("DELETE FROM sessions")
    checked, forgot = home.json("check", "--repair"), home.json("forget", session.id, "--yes")
    for name, answers in {
        "snapshot": both,
        "check": [checked, checked["repaired"][0]],
        "redact": [redacted, redacted["sessions"][0].keys() - forgot["sessions"][0].keys()],
        "forget": [forgot, forgot["sessions"][0]],
    }.items():
        assert {field for answer in answers for field in answer} <= set(
            re.findall(r"\w+", section(name))
        )


def test_the_example_settings_load(home):
    home.configure(
        "".join(
            (ROOT / "docs/configuration.md")
            .read_text()
            .replace("```ini", "```")
            .split("```")[1:4:2]
        )
    )
    settings = load_settings(home.env)
    assert (settings.local_only, settings.database().url) == (("diary",), "https://db.example:8529")
    assert (len(settings.roots), len(settings.exclude), settings.patterns) == (
        3,
        3,
        {"badge": r"EMP-\d{6}"},
    )


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_each_file_that_a_contributor_is_sent_to_exists(page):
    paths = re.findall(r"`(\w+/[\w/]*(?:\.(?:py|js|md))?)`", (ROOT / page).read_text())
    assert len(paths) > 5
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "khipumaq" / p).exists())] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_line_installs_by_name(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
        linked = (page.parent / file).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]
    # The name on PyPI is that of 0.1. A plug-in comes from its own marketplace.
    assert not re.search(
        r"(?:(?<!claude plugin )install|uvx|pipx run)(?: -\S+)* ['\"]?khipumaq", text
    )


def test_every_field_of_the_fleets_answers_is_described(standin):
    laptop = standin.join("laptop")
    laptop.run("fleet", "report", "backup")
    pushed, status = laptop.json("fleet", "push"), laptop.json("fleet", "status")
    answers = [
        pushed,
        status,
        status["disk"],
        *status["machines"],
        *status["chores"],
        standin.administer("init"),
    ]
    answers += [laptop.json("fleet", *words) for words in (["retire", "laptop"], ["import-0.1"])]
    assert {field for each in answers for field in each} <= set(
        re.findall(r"\w+", section("fleet"))
    )
