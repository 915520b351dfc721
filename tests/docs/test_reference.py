"""The reference against the program."""

import json
import re
from pathlib import Path

import pytest

from khipumaq.clients.table import load_settings
from khipumaq.config import Settings
from khipumaq.config.table import SETTINGS
from khipumaq.semantic import model_name
from khipumaq.system.paths import Dirs
from tests.support.transcripts import Claude
from tools import make_reference

ROOT = Path(__file__).parents[2]
REGENERATE = "Run: .venv/bin/python tools/make_reference.py"


def page(name):
    return (make_reference.FOLDER / name).read_text()


@pytest.mark.parametrize("name", make_reference.PAGES)
def test_the_reference_is_what_the_code_gives(name):
    assert page(name) == make_reference.current_text(name), f"{name} is stale. {REGENERATE}"


@pytest.mark.parametrize("group", [("fleet",), ("snapshot",), ("ingest",)])
def test_no_summary_is_cut_short_in_a_terminal_of_80_columns(home, group):
    listed = home.run(*group, "--help", terminal_width=78).stdout.partition("Commands:")[2]
    assert listed
    assert [line for line in listed.splitlines() if line.endswith("...")] == []


def section(name, heading):
    return re.search(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", page(name))[1]


def fields_of(title):
    """By field of an object in the reference, the objects that it may hold."""
    text, fields = section("json.md", title), {}
    for included in re.findall(r"All of \[(\w+)\]", text):
        fields |= fields_of(included)
    listing = re.sub(r"(?m)^(- .*?): .*", r"\1", text)
    for name, kinds in re.findall(r"`(\w+)`\??( \(.*?(?:\)\)|`\)))?", listing):
        fields[name] = re.findall(r"\[(\w+)\]", kinds)
    return fields


def fits(value, titles):
    """Whether one of these objects has every field of the value, at every depth."""
    if isinstance(value, list):
        return all(fits(each, titles) for each in value)
    if not (isinstance(value, dict) and titles):
        return True
    return any(
        all(name in fields and fits(each, fields[name]) for name, each in value.items())
        for fields in map(fields_of, titles)
    )


def assert_described(command, answer):
    titles = re.findall(r"\[(\w+)\]\(json", section("commands.md", command))
    assert titles, command
    assert fits(answer, titles), (command, answer)
    assert not fits(answer | {"invented": 1}, titles)


def test_each_command_prints_the_fields_that_the_reference_gives_it(home, tmp_path):
    session = Claude().user("walrus").bash("ls", "fatal: no walrus here", True).reply("Done.")
    (episode,) = home.swept(session)
    assert_described("dump", episode)
    for command, *words in [
        *([each] for each in ("sweep", "sessions", "describe", "brief", "audit", "topology")),
        *([each, "walrus"] for each in ("search", "about", "remember", "claim")),
        *([each] for each in ("notes", "claims", "done", "reindex")),
        *([each, session.id] for each in ("recall", "show", "predict", "restore")),
        ["recall", episode["key"]],
        ["show", session.id, "--markdown"],
        ["sessions", "--long"],
        ["seen-error", "fatal: no walrus here"],
        ["snapshot export", tmp_path / "file"],
        ["snapshot import", tmp_path / "file"],
        ["redact", "walrus", "--yes"],
    ]:
        assert_described(command, home.json(*command.split(), *words))
    home.sql("DELETE FROM sessions")
    assert_described("check", home.json("check", "--repair"))
    assert_described("forget", home.json("forget", session.id, "--yes"))


def test_each_command_of_a_fleet_prints_the_fields_that_the_reference_gives_it(standin):
    laptop = standin.join("laptop")
    for name, *words in ["report", "backup"], ["push"], ["status"], ["retire", "laptop"]:
        assert_described(f"fleet {name}", laptop.json("fleet", name, *words))
    assert_described("fleet import-0.1", laptop.json("fleet", "import-0.1"))
    assert_described("fleet init", standin.administer("init"))


def test_all_that_the_release_made_public_is_still_in_the_reference():
    release = json.loads((ROOT / "tests/data/release-0.2.0.json").read_text())
    for command, options in release["options"].items():
        if own := set(options) - {"-h", "--help", "--version"} - {"--json"}:
            assert own <= set(re.findall(r"--[a-z-]+", section("commands.md", command))), command
    for name, tool in release["tools"].items():
        assert set(tool["arguments"]) <= set(re.findall(r"`(\w+)`", section("mcp.md", name)))


def test_the_example_settings_load(home):
    home.configure("".join(re.findall(r"(?s)```ini\n(.*?)```", page("settings.md"))))
    settings = load_settings(home.env)
    assert (settings.person, settings.local_only) == ("Ada", ("diary",))
    assert (len(settings.roots), len(settings.exclude)) == (1, 2)
    assert set(settings.patterns) == {"badge", "ticket"}


def test_the_defaults_in_the_table_are_the_real_ones(home):
    def loaded(defaults):
        login = "host = db.example\nuser_name = ada\nuser_password = unused\n"
        home.configure(
            "".join(
                f"[{name}]\n{login * (name == 'database')}"
                + "".join(f"{row.name} = {row.default}\n" for row in rows if defaults(row))
                for name, rows in SETTINGS.items()
            )
        )
        settings = load_settings(home.env)
        shown = [name for name in Settings.__dataclass_fields__ if "_section" not in name]
        values = {name: getattr(settings, name) for name in shown}
        return values | {"semantic_model": model_name(settings), "database": settings.database()}

    assert loaded(lambda row: row.default) == loaded(lambda row: False)


def test_the_paths_and_khipumaqs_own_variables_are_listed():
    text, dirs = page("settings.md"), Dirs({"HOME": "~"})
    for path in (dirs.config_file, dirs.store, dirs.state, dirs.event_log):
        assert f"`{path}`" in text
    source = "".join(file.read_text() for file in (ROOT / "khipumaq").rglob("*.py"))
    read = set(re.findall(r'"(KHIPUMAQ_[A-Z_]+|[A-Z_]+_(?:HOME|DIR))"', source))
    assert {name for name in read if f"`{name}`" not in text} == {"XDG_RUNTIME_DIR"}
