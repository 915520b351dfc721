"""Real containers that end as soon as their hook has returned, and the manual's recipes."""

import base64
import json
import os
import re
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.fleet import command
from tests.rig.hosts import CHECKOUT, wait_for
from tests.support.transcripts import Claude

pytestmark = pytest.mark.xdist_group("container")
SERVER = "short-lived-server"
_SERVE = """
import os, sys, time
from tests.arangodb import Server
with Server(os.environ["ARANGO_ROOT_PASSWORD"], port=int(sys.argv[1])) as server:
    print(server.url, flush=True)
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


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    tools = tmp_path_factory.mktemp("container") / "tools"
    subprocess.run(["uv", "venv", "-q", "--python", "/usr/bin/python3", tools], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", tools, CHECKOUT]
    subprocess.run(install, check=True)
    return tools


@pytest.fixture
def run(tools):
    """Runs a command in a new container, which reaches the stand-in on loopback."""
    image = os.environ["RIG_HOST_IMAGE"]
    options = ["--pull=never", f"--volume={tools}:{tools}:ro", f"--env=PATH={tools}/bin:/usr/bin"]
    options.append(f"--env=ARANGO_ROOT_PASSWORD={secrets.token_hex(12)}")
    source = [f"--volume={CHECKOUT}/tests/arangodb:/opt/tests/arangodb:ro", "--workdir=/opt"]
    serve = [image, "python", "-c", _SERVE, "8529"]
    docker("run", "--detach", f"--name={SERVER}", "--network=none", *options, *source, *serve)

    def run(*command, login="", given=None, mounts=()):
        place = ["--rm", "-i", f"--network=container:{SERVER}", f"--env=KHIPUMAQ_LOGIN={login}"]
        place += [f"--volume={mount}" for mount in mounts]
        return docker("run", *place, *options, image, *command, given=given)

    yield run
    docker("rm", "--force", SERVER)


def test_no_turn_is_lost_without_a_word_and_all_runs_are_one_machine(run, tmp_path):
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

    (hosts := tmp_path / ".claude").mkdir()
    joining = ("sh", "-c", "khipumaq join 2>&1 && echo joined; true")
    assert "Mount a volume" in run(*joining, login=login, mounts=[f"{hosts}:/root/.claude"])
    assert list(hosts.iterdir()) == []
    assert "joined" in run(*joining, login=login, mounts=["/root/.claude"])


def recipe(language):
    manual = (CHECKOUT / "docs/guides/containers.md").read_text()
    text = re.search(rf"```{language}\n(.*?)```", manual, re.S)[1]
    return text.replace("https://git.example/khipumaq", f"file://{CHECKOUT}")


def test_the_recipes_send_their_sessions(tools, tmp_path):
    """Their commands run here, each in a home of its own, since a container has no index."""
    import yaml

    def shell(name, script, **variables):
        (home := tmp_path / name / ".claude").mkdir(parents=True, exist_ok=True)
        path = f"{home.parent}/.local/bin:{tmp_path}/bin:{os.environ['PATH']}"
        variables = os.environ | {"HOME": str(home.parent), "PATH": path} | variables
        return command("bash", "-ec", script, env=variables, cwd=home.parent)

    def write_session(name):
        session = Claude().turn(f"Count the narwhals of the {name}", "Twelve.")
        (path := tmp_path / name / session.name).parent.mkdir(parents=True)
        path.write_bytes(bytes(session))
        return path

    (tmp_path / "bin").mkdir()
    # This client fires no hook, so only the job's last step can send its session.
    for name, text in (("pipx", 'exec uvx pipx "$@"'), ("claude", "")):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    root = {"ARANGO_ROOT_PASSWORD": secrets.token_hex(12)}
    serve = [tools / "bin/python", "-c", _SERVE, "0"]
    server = subprocess.Popen(serve, cwd=CHECKOUT, env=root, stdout=subprocess.PIPE, text=True)
    try:
        url = server.stdout.readline().strip()
        administer = f'khipumaq() {{ {tools}/bin/khipumaq "$@" --url {url} >&2; }}\n'
        making = f"{administer}khipumaq fleet init --no-config\n{recipe('sh')}"
        login = {"KHIPUMAQ_LOGIN": shell("administrator", making, **root)}

        dev = json.loads(recipe("json"))
        assert dev["remoteEnv"].keys() == login.keys()
        shell("container", dev["postCreateCommand"], **login)
        hooks = json.loads((tmp_path / "container/.claude/settings.json").read_text())["hooks"]
        event = {"hook_event_name": "Stop", "transcript_path": str(write_session("container"))}
        shell(
            "container", f"echo '{json.dumps(event)}' | {hooks['Stop'][0]['hooks'][0]['command']}"
        )

        for step in yaml.safe_load(recipe("yaml")):
            shell("job", step["run"], **{name: login[name] for name in step.get("env", [])})
            if step["run"].startswith("claude"):
                write_session("job")

        def is_stored(name):
            return f"narwhals of the {name}" in shell(
                "reader", f"{tools}/bin/khipumaq dump", **login
            )

        assert is_stored("job")
        wait_for(lambda: is_stored("container"), 60, "the hook")
    finally:
        server.kill()
        server.communicate()
