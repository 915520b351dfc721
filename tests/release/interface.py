"""Asks a program for its interface: options, MCP tools, and the types of its answers' fields.

`tests/data/make_release.py` saved what the release answered. The tests ask today's program the
same, in the same homes.
"""

import json
import re
import shlex
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from tests.release.machines import DATABASE

_YAML_ERROR = "ModuleNotFoundError: No module named 'yaml'"
_FILTERS = {
    "scope": "shop",
    "since": "2026-02",
    "until": "2026-03-31T14:00+02:00",
    "host": "solo",
    "client": "claude-code",
    "person": "Ada",
    "limit": 5,
}
_FILTER_OPTIONS = " ".join(f"--{name} {value}" for name, value in _FILTERS.items())
# Objects whose names are data.
_MAPS = ("lenses",)
# Lists that depend on wording, or on how alike sessions are judged to be.
_MAY_BE_EMPTY = ("notices", "bridges", "gaps")


def options_of(machine, command):
    """The options that a command's help lists, each with whether it takes a value."""
    options = {}
    listed = re.findall(r"(?m)^ {2,4}(-\S.*?)(?: {2}|$)", machine.run(*command.split(), "--help"))
    for entry in listed:
        words = re.split(r", | / | ", entry)
        names = [word for word in words if word.startswith("-")]
        options |= dict.fromkeys(names, "flag" if names == words else "value")
    return options


def tools_of(machine):
    """The MCP tools, each with the JSON types of its arguments and those that it requires."""
    with machine.serve("--coordinate") as mcp:
        tools = mcp.ask("tools/list")["tools"]
    return {
        tool["name"]: {
            "arguments": {
                name: sorted(_schema_types(schema))
                for name, schema in tool["inputSchema"]["properties"].items()
            },
            "required": tool["inputSchema"].get("required", []),
            "read_only": tool.get("annotations", {}).get("readOnlyHint", False),
        }
        for tool in tools
    }


def _schema_types(schema):
    kinds = schema.get("type", [])
    own = {kinds} if isinstance(kinds, str) else set(kinds)
    return own.union(*map(_schema_types, schema.get("anyOf", [])))


def fields_of(answer):
    """Each field's path, such as `.hits[].key`, with the types that it has, as `null|string`."""
    fields = {}

    def visit(path, values):
        fields[path] = "|".join(sorted(set(map(_type_of, values))))
        objects = [value for value in values if isinstance(value, dict)]
        if not path.endswith(_MAPS):
            for name in {name for each in objects for name in each}:
                visit(f"{path}.{name}", [each.get(name, ...) for each in objects])
        items = [item for value in values if isinstance(value, list) for item in value]
        if items:
            visit(f"{path}[]", items)

    visit("", [answer])
    return dict(sorted(fields.items()))


def _type_of(value):
    names = {dict: "object", list: "list", str: "string", bool: "boolean", int: "integer"}
    names |= {float: "number", type(None): "null", type(...): "absent"}
    return names[type(value)]


def broken_fields(now, then):
    """Say which of the release's fields are gone, or have a type that they did not have."""
    broken = []
    for path, was in then.items():
        outer, is_item, _ = path.partition("[]")
        if is_item and outer.endswith(_MAY_BE_EMPTY) and f"{outer}[]" not in now:
            continue
        old, new = set(was.split("|")), set(now.get(path, "absent").split("|"))
        if old <= {"null", "absent"}:
            # The release showed no value, so only the name is known.
            is_kept = "absent" not in new - old
        else:
            allowed = old | ({"integer"} if "number" in old else set())
            is_kept = new <= allowed and not new <= {"null", "absent"}
        if not is_kept:
            broken.append(f"{path} was {was}, and is {now.get(path, 'absent')}")
    return broken


class _Answers(dict):
    """The fields of each answer, under the question that got it."""

    def __init__(self, machine, **names):
        self.machine, self.names = machine, names

    def note(self, label, answer):
        assert label not in self
        self[label] = fields_of(answer)
        return answer

    def ask(self, line, run=None, **options):
        """Run a command line, in which `{name}` stands for one of `names`."""
        words = [word.format(**self.names) for word in shlex.split(line)]
        return self.note(line, (run or self.machine.json)(*words, **options))


def answers_of_questions(release):
    answers = _Answers(solo := release.machine("solo"), **release.ids, error=_YAML_ERROR)
    answers.ask(f"search walrus {_FILTER_OPTIONS} --offset 0 --lens error=2")
    answers.ask("search tusks --limit 1")
    answers.ask("search decimal")
    answers.ask("recall {key} --context 1")
    answers.ask(f"sessions {_FILTER_OPTIONS} --offset 0")
    answers.ask("sessions --like {deleted} --unlike {deleted_codex} --lens path=3")
    answers.ask("show {deleted}")
    answers.ask("describe")
    answers.note("dump", solo.dump())
    answers.ask(f"seen-error {{error}} {_FILTER_OPTIONS}")
    answers.ask("predict {deleted} --at {key} --turns 2 --horizon 2 --neighbours 9 --limit 3")
    answers.ask("topology --neighbours 1 --limit 100 --lens content=2")
    with solo.serve() as mcp:
        answers.note("serve", mcp.greeting["instructions"])
        session, page = release.ids["deleted"], {"offset": 0, "lens": {"error": 2}}
        for tool, arguments in {
            "search": {"query": "walrus", "own_session": True, **_FILTERS, **page},
            "recall": {"key": release.ids["key"], "context": 1, "part": 1},
            "describe": {"topology": True},
            "seen_error": {"text": _YAML_ERROR, **_FILTERS},
            "sessions": {"like": [session], **_FILTERS, **page},
            "predict": {"session": session, "at": release.ids["key"], "turns": 2, "horizon": 2},
        }.items():
            answers.note(f"tool {tool}", mcp.call(tool, **arguments))
        answers.note("tool recall, long", mcp.call("recall", key=release.ids["long_key"]))
    release.finish_transcripts(solo)
    solo.run("sweep")
    log = (solo.path / ".local/state/llm-memory/events.jsonl").read_text()
    events = [json.loads(line) for line in log.splitlines()[release.expected["events"] :]]
    for name in ("ingest.completed", "search.completed", "recall.completed"):
        answers.note(f"event {name}", [event for event in events if event["event"] == name])
    return answers


@contextmanager
def _pull_request(changed_file):
    """Serve GitHub's API for a pull request with one file and no comment."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            files = [{"filename": changed_file}] if "/files" in self.path else []
            self.wfile.write(json.dumps(files).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answers_of_knowledge(release):
    answers = _Answers(solo := release.machine("solo"))
    solo.write("shop/CLAUDE.md", "# Rules\n\nNever round a walrus price.\n")
    solo.write("shop/docs/adr/0001-walrus.md", "# Walrus prices\n\nA walrus is priced whole.\n")
    author = "-c user.name=Ada -c user.email=ada@example.org"
    for line in ("init", "add .", f"{author} commit -m 'Price each walrus'"):
        command = ["git", *shlex.split(line)]
        subprocess.run(
            command, cwd=solo.path / "shop", env=solo.env, check=True, capture_output=True
        )
    answers.names["old"] = answers.ask("remember 'A walrus is sold in pairs' --private")["id"]
    answers.names["new"] = answers.ask("remember 'A walrus is sold alone' --supersedes {old}")["id"]
    answers.ask("notes --all")
    answers.ask("claim 'walrus prices'")
    answers.ask("about walrus prices --scope shop")
    with solo.serve("--coordinate") as mcp:
        answers.note("tool about, withheld", mcp.call("about", subject="walrus prices"))
        asked = {"subject": "walrus prices", "scope": "shop", "override_reason": "Ada asked"}
        answers.note("tool about", mcp.call("about", **asked))
        note = answers.note("tool remember", mcp.call("remember", text="Seals bark", private=True))
        answers.note("tool remember, forget", mcp.call("remember", forget=note["id"]))
        answers.note("tool claim", mcp.call("claim", subject="src/seal.py"))
        answers.note("tool claim, release", mcp.call("claim", subject="src/seal.py", release=True))
    answers.ask("claims --all")
    answers.ask("export")
    with _pull_request("walrus/prices.py") as address:
        solo.env |= {"GITHUB_API_URL": address, "GITHUB_TOKEN": "none"}
        answers.ask("pr-comment 7 --repository acme/shop --dry-run")
    answers.ask("done 'walrus prices' --force")
    answers.ask("claims")
    answers.ask("remember --forget {new}")
    return answers


def answers_of_upkeep(release):
    solo = release.machine("solo")
    names = {"home": solo.path, "snapshot": release.folder / "latest.snapshot"}
    answers = _Answers(solo, **release.ids, **names)
    release.finish_transcripts(solo)
    answers.names["claude"] = claude = next(solo.path.rglob(f"{release.ids['claude-code']}.jsonl"))
    answers.ask("ingest claude-session {claude} --label shop --host h --machine-id m --dry-run")
    answers.ask("ingest codex --all --root {home}/.codex/sessions")
    answers.ask("claude-session {claude}", module="khipumaq.ingest")
    claude.write_bytes(claude.read_bytes() + b"no record\n")
    answers.ask("sweep --all")
    answers.ask("reindex")
    answers.ask("check --local")
    answers.ask("restore {deleted} --cwd {home}/shop --host solo --partial --yes")
    answers.ask("snapshot export {home}/shop.snapshot --project shop --local")
    answers.ask("snapshot import {snapshot} --keep --reclaim")
    answers.ask("forget --matching DECIMAL --ignore-case --yes")
    answers.ask("forget --project zoo --yes")
    answers.ask("install --every 5m --coordinate --no-codex --dry-run")
    answers.note("install --print", json.loads(solo.run("install", "--print")))
    answers.ask("uninstall --dry-run")
    answers.ask("doctor", code=1)
    event = json.dumps({"hook_event_name": "SessionStart", "cwd": str(solo.path / "shop")})
    for line in ("hook claude-code", "hook codex", "codex-hook"):
        answers.note(line, json.loads(solo.run(*line.split(), given=event)))
    # Nothing has run in this home since the release, so the damaged store is its only copy.
    (laptop := release.machine("laptop")).config.unlink()
    with laptop.store.open("r+b") as store:
        store.write(b"not a database")
    answers.ask("check --repair", laptop.json)
    return answers


def answers_of_a_fleet(release):
    with release.fleet() as fleet:
        answers = _Answers(laptop := release.machine("laptop"), **release.ids)
        answers.names["settings"] = release.folder / "pi.ini"
        answers.note("fleet init", fleet.upgrade())
        administer = fleet.administer
        answers.ask(f"fleet add-user pi --database {DATABASE} --output {{settings}}", administer)
        answers.ask("fleet remove-user pi --admin-user root", administer)
        answers.ask("fleet check", administer)
        answers.ask("sweep")
        answers.ask("fleet push --compare")
        answers.ask("fleet status")
        answers.ask("describe")
        answers.ask("check")
        answers.ask("fleet report tidying --failed --detail 'No room' --due 12h")
        answers.ask("fleet retire laptop")
        answers.ask("fleet retire laptop --undo")
        old = {"session_id": "old", "ts": "2026-01-01T00:00:00Z", "experiment_label": "shop"}
        old |= {"_key": "old", "user_message": "An old prompt", "response": "An old reply."}
        fleet.request("POST", f"/_db/{DATABASE}/_api/collection", {"name": "episodes"})
        fleet.request("POST", f"/_db/{DATABASE}/_api/document/episodes", old)
        answers.ask("fleet import-0.1")
        answers.ask("forget {on_desk} --everywhere --yes", administer, by=laptop)
        return answers


ANSWERS = {
    "questions": answers_of_questions,
    "knowledge": answers_of_knowledge,
    "upkeep": answers_of_upkeep,
    "fleet": answers_of_a_fleet,
}
