"""Each broken link is found, and the fix that `doctor` gives repairs it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from datetime import timedelta

import pytest

from khipumaq import times
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.sqlite import open_store
from khipumaq.system.spool import INGEST
from tests.support.transcripts import Claude

SETTINGS = ".claude/settings.json"


@pytest.fixture
def wired(home):
    home.have(".codex")
    home.save(Claude(at=times.now()).turn("One", "Uno."))
    home.with_systemd()
    home.install()
    return home


def edit(home, name, **settings):
    home.write(name, json.dumps(home.read(name) | settings))


def swept_ago(home, **age):
    with open_store(home.store) as store:
        then = times.stamp(times.now() - timedelta(**age))
        store.swap(LAST_SWEEP, store.value(LAST_SWEEP), then)


def left_in_the_queue(home):
    swept_ago(home, minutes=30)
    INGEST.add("codex:/x")
    os.utime(INGEST.entries()[0], (0, times.now().timestamp() - 900), follow_symlinks=False)


FAULTS = {
    "an older copy of .claude.json": ("claude-code", 1, lambda h: h.write(".claude.json", "{}")),
    "a hook removed": ("claude-code", 1, lambda h: edit(h, SETTINGS, hooks={})),
    "a BOM": (
        "claude-code",
        1,
        lambda h: h.write(SETTINGS, "\ufeff" + (h.path / SETTINGS).read_text()),
    ),
    "a new client": ("cursor", 1, lambda h: h.have(".cursor")),
    "a stopped timer": ("timer", 1, lambda h: (h.system / "timer-active").unlink()),
    "an edited unit": (
        "timer",
        1,
        lambda h: h.write(".config/systemd/user/khipumaq-sweep.service", ""),
    ),
    "a deleted program": ("program", 1, lambda h: edit(h, h.state / "installed.json", python="/x")),
    "an open store": ("store", 1, lambda h: h.store.chmod(0o644)),
    "a deleted store": ("store", 1, lambda h: h.store.unlink()),
    "an emptied store": ("store", 1, lambda h: h.store.write_bytes(b"")),
    "a damaged frame": ("store", 1, lambda h: h.sql("UPDATE bodies SET body = x'00'")),
    "a damaged chunk": ("store", 1, lambda h: h.sql("UPDATE chunks SET data = x'00'")),
    "a deleted backup": ("backup", 0, lambda h: shutil.rmtree(h.store.with_name("backup"))),
    "a late sweep": ("last sweep", 0, lambda h: swept_ago(h, hours=2)),
    "no sweep for days": ("last sweep", 1, lambda h: swept_ago(h, days=3)),
    "a worker that died": ("hooks", 0, left_in_the_queue),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_fix_repairs_the_fault(wired, fault):
    name, code, cause = FAULTS[fault]
    cause(wired)
    program, *arguments = shlex.split(wired.doctor(code)[name]["fix"])
    if os.path.basename(program) == "khipumaq":
        wired.run(*arguments)
    else:
        subprocess.run([program, *arguments], env=wired.env | {"PATH": os.defpath}, check=True)
    wired.settle()
    assert wired.doctor() == {}


@pytest.mark.slow
def test_a_sound_machine_has_every_link_listed(wired):
    before = wired.files()
    assert [check["name"] for check in wired.json("doctor")["checks"]] == [
        *(
            "config",
            "transcripts",
            "store",
            "backup",
            "database",
            "last sweep",
            "hooks",
            "problems",
            "program",
        ),
        *("claude-code", "retention", "codex", "timer"),
    ]
    assert wired.run("doctor").stdout.endswith("All is well.\n")
    assert wired.files() == before


def test_before_install_it_says_so_and_makes_nothing(home):
    home.have(".claude")
    home.script("khipumaq", "")
    shown = home.run("doctor", code=1).stdout
    assert "has not been wired" in shown
    assert "fix: khipumaq install" in shown
    assert os.listdir(home.path) == [".claude"]


def test_a_fix_can_be_pasted_where_the_path_has_no_khipumaq(home):
    home.have(".claude")
    fix = home.doctor(code=1)["program"]["fix"]
    assert shlex.split(fix) == [f"{sys.prefix}/bin/khipumaq", "install"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "name", "code", "words"),
    [
        ({"cleanupPeriodDays": 0}, "claude-code", 1, "ignores its whole settings file"),
        ({"cleanupPeriodDays": 1}, "retention", 0, "after 1 day,"),
        ({"cleanupPeriodDays": "90"}, "claude-code", 1, "ignores its whole settings file"),
        ({"disableAllHooks": True}, "claude-code", 1, "runs no hooks"),
    ],
)
def test_the_clients_own_settings_are_judged_and_not_changed(wired, setting, name, code, words):
    edit(wired, SETTINGS, **setting)
    assert words in wired.doctor(code)[name]["detail"]
    report = wired.install()
    assert not report["changed"]
    assert (words in "".join(report["notices"])) == bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines", ["[features]\nhooks = false", "[features]\ncodex_hooks = false", "enabled = false"]
)
def test_codex_with_our_wiring_turned_off_is_found(wired, lines):
    path = wired.path / ".codex/config.toml"
    start, header, rest = path.read_text().partition("[mcp_servers.khipumaq]\n")
    is_table = lines.startswith("[")
    path.write_text(
        f"{start}{header}{rest}{lines}\n" if is_table else f"{start}{header}{lines}\n{rest}"
    )
    assert lines.split("\n")[-1] in wired.doctor(code=1)["codex"]["detail"]


def test_a_hooks_file_that_codex_refuses_is_found(wired):
    edit(wired, ".codex/hooks.json", version=1)
    assert "unknown field `version`" in wired.doctor(code=1)["codex"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "name"),
    [("[redaction.patterns]\nx = (foo", "config"), ("[sources]\ncodex = /no/such", "transcripts")],
)
def test_settings_that_keep_sessions_out_are_found(wired, text, name):
    wired.configure(text)
    assert list(wired.doctor(code=1)) == [name]


@pytest.mark.slow
def test_stored_text_that_a_new_pattern_covers_is_named_until_it_is_redacted(wired):
    wired.configure("[redaction.patterns]\nword = Uno")
    assert wired.doctor()["pending"]["fix"].endswith("khipumaq redact")
    wired.run("redact", "--yes")
    assert wired.doctor() == {}


def test_a_store_too_large_to_look_through_is_doubted_only_under_new_rules(home, monkeypatch):
    monkeypatch.setattr("khipumaq.forget.pending._SECONDS", 0)
    home.swept(Claude().turn("Round the tax", "Done."))

    def checks():
        return [
            each["name"]
            for each in json.loads(home.run("doctor", "--json", code=1).stdout)["checks"]
        ]

    assert "pending" not in checks()
    home.configure("[redaction.patterns]\nword = Uno")
    assert "pending" in checks()


def test_an_entry_that_matches_nothing_is_named(wired):
    wired.configure("[sources]\nexclude = no-such-project")
    assert "no-such-project" in wired.doctor()["config"]["detail"]


def test_several_faults_are_all_shown(wired):
    wired.configure("nonsense")
    wired.store.write_bytes(b"not a database" * 100)
    wired.write(".codex/hooks.json", "{")
    (wired.system / "service-failed").touch()
    found = wired.doctor(code=1)
    assert list(found) == ["config", "store", "codex", "timer"]
    assert "journalctl" in found["timer"]["detail"]


@pytest.mark.slow
def test_lines_that_could_not_be_read_are_counted(wired):
    wired.write(Claude().name, "not json\n")
    wired.sweep()
    assert wired.doctor()["problems"]["detail"].startswith("1 line or file could not be read")


@pytest.mark.slow
def test_hooks_of_another_version_are_noticed_and_replaced(wired):
    wired.script("python", "echo khipumaq, version 0.1.9", wired.path / "old")
    for name in (SETTINGS, ".claude.json", wired.state / "installed.json"):
        text = (wired.path / name).read_text()
        wired.write(name, text.replace(f"{sys.prefix}/bin/python", f"{wired.path}/old/python"))
    assert "0.1.9" in wired.doctor(code=1)["program"]["detail"]
    wired.install()
    assert wired.doctor() == {}
    assert len(wired.commands(SETTINGS, "Stop")) == 1


@pytest.mark.parametrize(
    ("rules", "folder", "status", "words"),
    [
        ({}, "", "warning", "trusts none yet"),
        ({"src": "TRUST_FOLDER"}, "", "ok", "run this in a project"),
        ({"src": "TRUST_FOLDER"}, "src/shop", "ok", "trusts this one"),
        ({"src/sh": "TRUST_FOLDER"}, "src/shop", "warning", "such as this one"),
        ({"src/other": "TRUST_PARENT"}, "src/shop", "ok", "trusts this one"),
        ({"src": "TRUST_FOLDER", "src/shop": "DO_NOT_TRUST"}, "src/shop", "warning", "this one"),
    ],
)
def test_gemini_is_said_to_start_no_server_in_an_untrusted_folder(
    home, monkeypatch, rules, folder, status, words
):
    def check():
        checks = home.json("doctor", code=1)["checks"]
        return next(each for each in checks if each["name"] == "gemini trust")

    home.have("src/shop")
    monkeypatch.chdir(home.path / folder)
    listed = {str(home.path / name): level for name, level in rules.items()}
    home.write(".gemini/trustedFolders.json", f"// Mine.\n{json.dumps(listed)}")
    found = check()
    assert (found["status"], words in found["detail"]) == (status, True)
    assert ("/permissions trust" in str(found["fix"])) == (status == "warning")
    home.write(".gemini/trustedFolders.json", "{")
    assert "trustedFolders.json" in check()["detail"]
    home.write(".gemini/settings.json", '{"security": {"folderTrust": {"enabled": false}}}')
    assert "trusts every folder" in check()["detail"]
