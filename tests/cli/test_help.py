"""The list of commands, and what a wrong guess is told."""

import re
import shlex
import subprocess
import sys

import pytest

from khipumaq.cli.main import COMMANDS, main


def test_the_help_lists_every_command_once_with_its_own_summary_on_one_line(home):
    shown = home.run("--help", terminal_width=78).stdout
    listed = re.findall(r"^  ([a-z][a-z-]+)  +(.*)", shown, re.MULTILINE)
    commands = {name: main.get_command(None, name) for name in COMMANDS}
    visible = {name: each for name, each in commands.items() if not each.hidden}
    assert listed == [(name, each.get_short_help_str(80)) for name, each in visible.items()]
    headings = re.findall(r"^(\S.*):$", shown, re.MULTILINE)
    assert (headings[0], headings[-2], listed[0][0]) == ("Every day", "Plumbing", "search")


@pytest.mark.parametrize("word", ["--help", "stats"])
def test_neither_the_help_nor_a_wrong_guess_loads_a_command(home, word):
    command = [sys.executable, "-X", "importtime", "-m", "khipumaq", word]
    loaded = subprocess.run(command, env=home.env, capture_output=True, text=True).stderr
    assert "khipumaq.cli.main" in loaded
    assert not re.findall(r"khipumaq\.(?:app|store|clients)", loaded)


def suggested(home, typed):
    said = home.run(*typed.split(), code=2).stderr
    return re.findall(r"^  khipumaq (.*?)  ", said, re.MULTILINE)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("resume 4613d2fc", ["restore SESSION"]),
        ("backup", ["snapshot export FILE", "sweep"]),
        ("stats", ["describe"]),
        ("status", ["doctor", "describe", "fleet status"]),
        ("serach walrus", ["search"]),
        ("Search walrus", ["search"]),
        ("sess", ["sessions"]),
        ("seen_error", ["seen-error"]),
        ("resmue", ["restore SESSION"]),
        ("help", ["--help"]),
        ("fleet join", ["join FILE"]),
        ("fleet list", ["fleet status"]),
        ("fleet stauts", ["fleet status"]),
        ("fleet doctor", ["doctor"]),
        ("snapshot restore", ["snapshot import FILE"]),
        ("ingest claude", ["ingest claude-session"]),
    ],
)
def test_a_wrong_guess_names_the_right_command(home, typed, meant):
    assert suggested(home, typed) == meant


def test_a_word_like_no_command_is_pointed_to_search_and_stays_text(home):
    said = home.run("\x1b[2Jwalrus", code=2, color=True).stderr
    assert "khipumaq search WORDS" in said
    assert "\x1b" not in said


@pytest.mark.parametrize("name", [None, "fleet", "snapshot"])
def test_every_suggestion_is_a_command_and_no_guess_is_one(home, name):
    group = main.get_command(None, name) if name else main
    for (line, _), words in group.guesses.items():
        assert "Usage:" in home.run(*shlex.split(line), "--help").stdout or line == "--version"
        assert not set(words.split()) & set(group.list_commands(None))
