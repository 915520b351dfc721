"""Has khipumaq 0.2.0 write the files that tests/release starts from.

    CHECKOUT/.venv/bin/python -B tests/data/make_release.py CHECKOUT

CHECKOUT is a clean checkout of commit 526db4c, installed in its own environment. The transcripts
come from that commit's builders, and all else from its commands.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from datetime import timedelta
from pathlib import Path

CHECKOUT = Path(sys.argv[1]).resolve()
sys.path[:0] = [str(CHECKOUT), str(Path(__file__).resolve().parents[2])]

import khipumaq  # noqa: E402
from khipumaq.cli.main import COMMANDS, main  # noqa: E402
from tests.release import interface, machines  # noqa: E402
from tests.release.machines import SECRET, Fleet, Release  # noqa: E402
from tests.support.histories import ClaudeHistory, CodexHistory  # noqa: E402
from tests.support.other_clients import Cursor, Gemini, OpenCode  # noqa: E402
from tests.support.transcripts import START, Claude, Codex, fixing, fork_of  # noqa: E402

COMMIT = "526db4c"
PERSON = "[khipumaq]\nperson = Ada\n"
LONG_OUTPUT = "".join(f"row {number}\n" for number in range(400))
CURSOR_TIME = "<timestamp>Sunday, Mar 1, 2026, 9:00 AM (UTC)</timestamp>\n"


class Machine(machines.Machine):
    def save(self, *transcripts):
        """The builders call this."""
        for transcript in transcripts:
            self.write(transcript.name, transcript)

    def sweep(self, *transcripts):
        for transcript in transcripts:
            transcript.save(self)
        assert self.json("sweep")["problems"] == []


def at(hours):
    return START + timedelta(hours=hours)


def unfinished_sessions():
    """A whole session of each client, and how many records it has in the middle of a turn."""
    cowork = Claude("/sessions/quiet-otter", at(2))
    task = ".config/Claude/local-agent-mode-sessions/org/ada/local_1"
    cowork.name = f"{task}/{cowork.name}"
    sessions = {
        "claude-code": Claude(at=at(1)),
        "cowork": cowork,
        "codex": Codex(at=at(3), paginated=True),
        "older-codex": Codex(at=at(4), turn_ids=False),
        "opencode": OpenCode(at=at(5)),
        "gemini": Gemini(),
        "cursor": Cursor(),
    }
    for name, session in sessions.items():
        context = [CURSOR_TIME] if name == "cursor" else []
        # The release's rules take the token, and also the sum, which is no secret.
        session.user(f"Feed the {name} otter with {SECRET}", *context).bash("ls", "fish.txt")
        session.reply(f"The {name} otter has had 3 büschel of 魚.")
        session.user(f"Count its meals by PASS=$((PASS + 1)) in {name}", *context)
        session.bash("wc -l meals", "3 meals").bash("make lunch", "make: no rule for lunch", True)
        # Where a client writes a call apart from its result, the last result is still to come.
        cut = len(session.records) - (name not in ("opencode", "cursor"))
        session.reply("It had three meals, and no lunch.")
        session.user("And tomorrow?", *context).reply("Tomorrow it has herring.")
        yield name, session, cut
    for history, session in (
        (ClaudeHistory(), Claude(at=at(6))),
        (CodexHistory(), Codex(at=at(7))),
    ):
        name = f"{type(session).__name__.lower()}-history"
        for words in (f"Only the {name} has this", "Is the puffin awake?", "Wake the puffin"):
            session.tick()
            history.typed(session, words)
        history.id = session.id
        yield name, history, 2


def finished_sessions():
    deleted = Claude(at=at(8)).user("Why does the walrus fail?").think("An import is missing.")
    fixing(deleted, "yaml").reply("The walrus lacked yaml.")
    deleted.user("Round the walrus prices").bash("cat prices", LONG_OUTPUT)
    deleted.tool("Edit", "Edited.", file_path="/srv/shop/tax.py", old_string="1", new_string="2")
    deleted.reply("The prices are rounded.").turn("Commit the walrus", "It is committed.")
    helper = Claude(at=at(9), session=deleted.id, agent="a1b2c3d")
    helper.user("Look for tusks in the tests").bash("grep -r tusks", "none").reply("No tusks.")
    codex = Codex(at=at(10)).user("Count the tusks").bash("cat tusks", LONG_OUTPUT)
    codex.reply("Two tusks.")
    yield from {"deleted": deleted, "helper": helper, "deleted_codex": codex}.items()
    yield "fork", fork_of(deleted).turn("And the seal?", "It swims.")
    again = Claude(at=at(11)).turn("The walrus fails again", "I will look.").user("Go on")
    yield "again", fixing(again, "yaml").reply("Mended.").user("Test it").bash("pytest", "ok")
    for project in ("zoo", "aquarium"):
        session = Claude(f"/srv/{project}", at(12)).user("Why does the walrus fail here?")
        yield project, fixing(session, "yaml").reply("This walrus lacked yaml too.")
    yield "long", Claude(at=at(13)).turn("Recite the tides", "Ebb and flow. " * 4000)


def write_solo(folder, ids):
    solo, whole = Machine(folder / "solo"), Machine(folder / "whole")
    solo.configure(PERSON)
    finished = dict(finished_sessions())
    solo.sweep(*(session for name, session in finished.items() if name != "fork"))
    forgotten = Claude(at=at(14)).turn("Hide the narwhal", "It is hidden.")
    solo.sweep(finished["fork"], forgotten)
    ids |= {name: session.id for name, session in finished.items()} | {"forgotten": forgotten.id}
    for name, session, cut in unfinished_sessions():
        session.save(whole)
        session.records, ids[name] = session.records[:cut], session.id
        session.save(solo)
    solo.sweep()
    old = solo.json("remember", "Prices are floats")["id"]
    solo.run("remember", "Prices are Decimal", "--supersedes", old)
    solo.run("remember", "Ada dislikes herring", "--private")
    ids["forgotten_note"] = solo.json("remember", "The narwhal is in the attic")["id"]
    solo.run("snapshot", "export", folder / "earlier.snapshot")
    solo.run("forget", forgotten.id, "--yes")
    solo.run("remember", "--forget", ids["forgotten_note"])
    solo.run("snapshot", "export", folder / "latest.snapshot")
    forgotten.turn("Where is the narwhal?", "Nowhere.").save(whole)
    for name in ("deleted", "helper", "deleted_codex"):
        (solo.path / finished[name].name).unlink()

    episodes = solo.dump()
    for name, start in (("key", "The prices are rounded"), ("long_key", "Ebb and flow")):
        ids[name] = next(each["key"] for each in episodes if each["response"].startswith(start))
    members = {
        name: [episode["key"] for episode in solo.json("show", ids[name])["episodes"]]
        for name in ("deleted", "fork")
    }
    log = solo.path / ".local/state/llm-memory/events.jsonl"
    expected = {
        "episodes": episodes,
        "members": members,
        "notes": solo.notes(),
        "events": len(log.read_text().splitlines()),
        "restored": {name: finished[name].records for name in ("deleted", "deleted_codex")},
    }
    later = Machine(shutil.copytree(solo.path, folder / "later/solo", symlinks=True))
    shutil.copytree(whole.path, later.path, dirs_exist_ok=True, ignore=lambda *_: ["bin"])
    later.sweep()
    expected["finished"] = later.dump()
    shutil.rmtree(folder / "later")
    return expected


def write_fleet(folder, ids):
    laptop, desk, fleet = Machine(folder / "laptop"), Machine(folder / "desk"), Fleet(folder)
    sessions = {
        "on_laptop": Claude(at=at(20)).user("Weigh the orca").bash("weigh", "4 t").reply("Four."),
        "dropped": Claude(at=at(21)).turn("Hide the beluga", "It is hidden."),
        "unsent": Codex(at=at(22)).turn("Tag the manatee", "It is tagged."),
        "on_desk": Codex(at=at(23)).user(f"Call the dolphin with {SECRET}").reply("It came."),
        "ordered": Claude(at=at(24)).turn("Hide the narwhal", "It is hidden."),
        "private": Claude("/srv/diary", at(25)).turn("Dear diary, a dugong", "Noted."),
    }
    ids |= {name: session.id for name, session in sessions.items()}
    with fleet.server as server:
        fleet.upgrade()
        for machine, more in ((laptop, ""), (desk, "[sources]\nlocal_only = diary\n")):
            fleet.administer("fleet", "add-user", machine.path.name, "--output", machine.config)
            machine.configure(f"{machine.config.read_text()}\n{PERSON}{more}")
        laptop.sweep(sessions["on_laptop"], sessions["dropped"])
        desk.sweep(sessions["on_desk"], sessions["ordered"], sessions["private"])
        desk.run("remember", "Dolphins are called twice")
        laptop.run("fleet", "report", "cleaning", "--due", "520w")
        laptop.run("forget", ids["dropped"], "--yes")
        # The desk has yet to hear of this.
        fleet.administer("forget", ids["ordered"], "--everywhere", "--yes", by=laptop)
        expected = {"episodes": laptop.dump(), "notes": laptop.notes()}
        expected["machines"] = laptop.json("fleet", "status")["machines"]
        saved = {
            "databases": {name: server.snapshot(name) for name in server.databases},
            "users": {
                name: {"grants": user.grants, "extra": user.extra}
                for name, user in server.users.items()
                if name != "root"
            },
        }
    (folder / "fleet.json").write_text(json.dumps(saved))
    laptop.sweep(sessions["unsent"])
    for name, machine in (("unsent", laptop), ("private", desk)):
        expected[name] = [each for each in machine.dump() if each["session_id"] == ids[name]]
        machines.set_login(machine, 1, "none")
        (machine.path / ".local/state/khipumaq/fleet-silent").unlink(missing_ok=True)
    shutil.rmtree(fleet.administrator.path)
    return expected


def pack(folder):
    for home in ("solo", "whole", "laptop", "desk"):
        shutil.rmtree(folder / home / "bin")
    machines.replace_in_transcripts(folder, SECRET, machines.PLACEHOLDER)

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(machines.HOMES, "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def commands():
    for name in COMMANDS:
        yield name
        yield from (
            f"{name} {each}" for each in getattr(main.get_command(None, name), "commands", ())
        )


def record_interface(folder):
    machine = Machine(folder / "new")
    found = {
        "options": {name: interface.options_of(machine, name) for name in ("", *commands())},
        "tools": interface.tools_of(machine),
        "answers": {name: ask(Release(folder / name)) for name, ask in interface.ANSWERS.items()},
    }
    machines.INTERFACE.write_text(json.dumps(found, indent=1) + "\n")
    manual = "".join(page.read_text() for page in (CHECKOUT / "docs").glob("*.md"))
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`\{[^`\"]+\}`", manual))))
    answered = set(re.findall(r"\w+", json.dumps(found["answers"])))
    print("Documented, and in no answer:", *sorted(documented - answered))


def git(*args):
    return subprocess.check_output(["git", "-C", CHECKOUT, *args], text=True)


if __name__ == "__main__":
    is_installed = Path(khipumaq.__file__).is_relative_to(CHECKOUT) and Path(
        sys.prefix
    ).is_relative_to(CHECKOUT)
    if not (git("rev-parse", "HEAD").startswith(COMMIT) and is_installed) or git("diff", "HEAD"):
        sys.exit(f"Give a clean checkout of {COMMIT}, and run this with that checkout's Python.")
    with tempfile.TemporaryDirectory(prefix="ada-", dir="/tmp") as scratch:
        homes, ids = Path(scratch), {}
        expected = write_solo(homes, ids) | {"fleet": write_fleet(homes, ids), "ids": ids}
        (homes / "expected.json").write_text(json.dumps(expected, indent=1))
        pack(homes)
        record_interface(homes / "asked")
