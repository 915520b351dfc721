"""Real containers that end as soon as their hook has returned."""

import base64
import json
import os
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.hosts import CHECKOUT, wait_for
from tests.support.transcripts import Claude

SERVER = "short-lived-server"
_SERVE = """
import os, time
from tests.arangodb import Server
with Server(os.environ["ARANGO_ROOT_PASSWORD"], port=8529):
    time.sleep(3600)
"""
# It is the container's first process, so all else is killed when it returns.
_ONE_TURN = """
mkdir -p ~/.claude/projects/shop
khipumaq install >/dev/null
# Until the sweep that it starts is over, so that only the hook can send the turn.
khipumaq sweep >/dev/null
cat >"${file=$HOME/.claude/projects/shop/$1.jsonl}"
hook=$(sed -n '/hook claude-code/{s/.*"command": "\\(.*\\)".*/\\1/p;q}' ~/.claude/settings.json)
printf '{"hook_event_name": "Stop", "transcript_path": "%s"}' "$file" | sh -c "$hook"
"""


def docker(*words, given=None):
    done = subprocess.run(["docker", *words], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture
def run(tmp_path):
    """Runs a command in a new container, which reaches the stand-in on loopback."""
    tools, image = tmp_path / "tools", os.environ["RIG_HOST_IMAGE"]
    subprocess.run(["uv", "venv", "-q", "--python", "/usr/bin/python3", tools], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", tools, CHECKOUT]
    subprocess.run(install, check=True)
    options = ["--pull=never", f"--volume={tools}:{tools}:ro", f"--env=PATH={tools}/bin:/usr/bin"]
    options.append(f"--env=ARANGO_ROOT_PASSWORD={secrets.token_hex(12)}")
    source = [f"--volume={CHECKOUT}/tests/arangodb:/opt/tests/arangodb:ro", "--workdir=/opt"]
    serve = [image, "python", "-c", _SERVE]
    docker("run", "--detach", f"--name={SERVER}", "--network=none", *options, *source, *serve)

    def run(*command, login="", given=None):
        place = ["--rm", "-i", f"--network=container:{SERVER}", f"--env=KHIPUMAQ_LOGIN={login}"]
        return docker("run", *place, *options, image, *command, given=given)

    yield run
    docker("rm", "--force", SERVER)


def test_no_turn_is_lost_without_a_word_and_all_runs_are_one_machine(run):
    joining = "khipumaq fleet add-user ci --person Ada --output ci.ini"
    file = run("sh", "-ec", f"(khipumaq fleet init --no-config; {joining}) >&2; cat ci.ini")
    login, stored = base64.b64encode(file.encode()).decode(), set()

    def one_turn(number):
        session = Claude().turn(f"Count the narwhals of bay {number}", "Twelve.")
        said = run("sh", "-ec", _ONE_TURN, "sh", session.id, login=login, given=bytes(session))
        # Beside the other scenarios, five seconds may not do.
        assert not said or "longer than the 5 s" in said
        stored.update([] if said else [session.id])

    def two_have_been_sent():
        with ThreadPoolExecutor() as pool:
            list(pool.map(one_turn, range(2)))
        return len(stored) >= 2

    wait_for(two_have_been_sent, 600, "two hooks that send in time")
    dumped = [json.loads(line) for line in run("khipumaq", "dump", login=login).splitlines()]
    assert stored <= {each["session_id"] for each in dumped if each["response"] == "Twelve."}
    status = json.loads(run("khipumaq", "fleet", "status", "--json", login=login))
    assert [(each["name"], each["state"]) for each in status["machines"]] == [("ci", "active")]
