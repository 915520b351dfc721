"""Every setting and variable that the release documented still does what it did."""

import json

import pytest

from tests.release.machines import SECRET

FOLDERS = {
    "claude_code": ".claude",
    "codex": ".codex",
    "cowork": ".config/Claude",
    "opencode": ".local/share/opencode",
    "gemini": ".gemini",
    "cursor": ".cursor",
}
CLIENTS = {name.replace("_", "-") for name in FOLDERS}


def write_session(machine, project, words):
    prompt = {"type": "user", "message": {"role": "user", "content": words}, "uuid": project}
    about = {"sessionId": project, "cwd": f"/srv/{project}", "timestamp": "2026-03-01T09:00:00Z"}
    machine.write(f".claude/projects/-srv-{project}/{project}.jsonl", json.dumps(prompt | about))


def test_each_clients_folder_can_be_named(release):
    new, whole = release.machine("new"), release.folder / "whole"
    folders = "".join(f"{name} = {whole / folder}\n" for name, folder in FOLDERS.items())
    new.configure(
        f"[khipumaq]\nperson = Grace\nhints = no\nsemantic = no\nsemantic_model = {whole}\n"
        f"[sources]\nwindows = no\n{folders}[redaction]\nenabled = no\n"
    )
    new.run("sweep")
    episodes = new.dump()
    assert {(e["client"], e["person"]) for e in episodes} == {(c, "Grace") for c in CLIENTS}
    assert SECRET in json.dumps(episodes)


@pytest.mark.parametrize("cursor", ["CURSOR_DATA_DIR", "CURSOR_CONFIG_DIR"])
def test_variables_move_the_files(release, cursor):
    new, whole = release.machine("new"), release.folder / "whole"
    settings = new.write("elsewhere.ini", "[khipumaq]\nperson = Grace\n")
    moved = {
        "KHIPUMAQ_CONFIG": settings,
        "XDG_CONFIG_HOME": whole / ".config",
        "XDG_DATA_HOME": new.path / "data",
        "XDG_STATE_HOME": new.path / "state",
        "LLM_MEMORY_EVENT_LOG": new.path / "events",
        "CLAUDE_CONFIG_DIR": whole / ".claude",
        "CODEX_HOME": whole / ".codex",
        "OPENCODE_DB": whole / ".local/share/opencode/opencode.db",
        "GEMINI_CLI_HOME": whole,
        cursor: whole / ".cursor",
    }
    new.env |= {name: str(path) for name, path in moved.items()}
    new.run("sweep")
    assert {(e["client"], e["person"]) for e in new.dump()} == {(c, "Grace") for c in CLIENTS}
    for name in ("data/khipumaq/store.db", "state/khipumaq/machine-id", "events"):
        assert (new.path / name).exists()
    assert not (new.path / ".local").exists()


def test_projects_are_kept_out_or_kept_here_and_patterns_redact(release):
    with release.fleet() as fleet:
        fleet.upgrade()
        laptop = release.machine("laptop")
        laptop.configure(
            laptop.config.read_text().replace(
                "[database]", "[database]\nsilent_after = 30d\ntls = no"
            )
            + "[sources]\nexclude =\n  payroll\n  /srv/tax*\nmanaged_exclude = legal\n"
            "local_only = diary; poems\nmanaged_local_only = health\n"
            "[redaction.patterns]\nbadge = EMP-\\d{6}\n"
        )
        excluded, private = {"payroll", "taxes", "legal"}, {"diary", "poems", "health"}
        for project in (*excluded, *private, "garden"):
            write_session(laptop, project, "Ask EMP-123456")
        laptop.run("sweep")
        desk = release.machine("desk")
        shared = {episode["session_id"]: episode["user_message"] for episode in desk.dump()}
        assert shared["garden"] == "Ask [redacted:badge]"
        assert not shared.keys() & (excluded | private)
        machines = desk.json("describe")["fleet"]["machines"]
        assert [m["silent_after_hours"] for m in machines if m["host"] == "laptop"] == [720]
        settings = laptop.config.read_text()
        # Nothing is sent in the clear once TLS is asked for, by either setting.
        for asked in ("tls = yes", "ca_file = ca.pem"):
            laptop.configure(settings.replace("tls = no", asked))
            requests = len(fleet.server.requests)
            with laptop.start("fleet", "push") as push:
                push.communicate()
            assert (push.returncode, len(fleet.server.requests)) == (1, requests)
    laptop.config.unlink()
    assert {e["session_id"] for e in laptop.dump()} & (excluded | private) == private
