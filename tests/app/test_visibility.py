"""A planted word comes out of no command, tool, hook or view once a rule covers it."""

import json
from contextlib import chdir

import click
import pytest
from click.testing import CliRunner

from khipumaq.cli.main import COMMANDS, main
from khipumaq.redaction import remember
from khipumaq.system.paths import Dirs
from khipumaq.web.server import QUESTIONS
from tests.support.browsing import serving
from tests.support.checkout import Clone
from tests.support.failures import fixed
from tests.support.github import TOKEN, GitHub
from tests.support.home import append
from tests.support.mcp_client import ToolError
from tests.support.transcripts import Claude

WORD = "narwhalitis"
ERROR = "error: the clinic calendar is missing"
# These print nothing that is stored, or are asked in other ways below.
SILENT = {
    # What it ends with is tested in tests/install/test_welcome.py.
    "install",
    *("uninstall", "embed", "completion", "demo", "hook", "codex-hook", "serve", "web"),
    *("fleet init", "fleet check", "fleet add-user", "fleet remove-user", "fleet retire"),
    *("fleet report", "fleet rename", "fleet import-0.1"),
    # It prints what `install` and `sweep` do.
    "join",
}


def commands():
    for name in COMMANDS:
        command = main.get_command(None, name)
        if isinstance(command, click.Group) and name != "ingest":
            yield from (f"{name} {each}" for each in command.commands)
        else:
            yield name


class Scene:
    """A fleet machine with the word wherever text is kept, and an agent in another project."""

    def __init__(self, standin, github):
        self.home = home = standin.join("laptop")
        home.variables |= {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": TOKEN}
        home.variables |= {"GITHUB_REPOSITORY": "acme/shop", "KHIPUMAQ_HINT_MS": "60000"}
        self.shop = Clone.new(home)
        self.shop.commit("Start", {"CLAUDE.md": "Mind the clinic."})
        self.shop.commit(f"Clinic for {WORD}", {f"{WORD}/CLAUDE.md": f"The clinic treats {WORD}."})
        self.private = Clone.new(home, WORD, remote=None)
        self.sessions = [self._session(str(self.private.path)) for _ in range(3)]
        self.shared = Claude(str(self.shop.path)).turn("Book the clinic", "Booked the clinic.")
        others = [Claude("/srv/api").turn("Kafka lag", "Kafka is slow.") for _ in range(3)]
        self.wanderer = Claude(str(self.shop.path)).turn("Tidy up", "Tidied.")
        self.before_wandering = self.wanderer.records[-1]["uuid"]
        self.wanderer.cd(str(self.private.path)).user(f"Now see to {WORD}")
        self.wanderer.tool("Write", file_path=f"{self.private.path}/a.md", content="a")
        self.wanderer.tool("TodoWrite", todos=[{"content": WORD, "status": "pending"}])
        self.wanderer.bash("git commit", f"[main 1a2b3c4] {WORD}").reply(f"Saw to {WORD}.")
        self.file = home.save(*self.sessions, self.wanderer, self.shared, *others)
        append(self.file, b"not a record\n")
        home.sweep()
        self.note = self.private.json("remember", f"The clinic says {WORD}.")["id"]
        self.claim = self.private.json("claim", f"{WORD} therapy")["id"]
        episodes = home.json("show", self.sessions[0].id)["episodes"]
        self.first_key, self.key = episodes[0]["key"], episodes[-1]["key"]
        self._hinted = 0

    @staticmethod
    def _session(folder):
        session = Claude(folder).turn(f"Book the clinic for {WORD}", f"The clinic knows {WORD}.")
        session.tool("Read", file_path=f"{folder}/{WORD}.md").bash(f"{WORD} --book").reply("Read.")
        session.tool("Write", file_path=f"{folder}/{WORD}/b.md", content="b")
        session.billed("Counted.", session.id, output_tokens=7)
        return fixed(session, ERROR, f"touch {WORD}.ics", "make calendar")

    def command_lines(self):
        """For each command, some arguments. A `*` marks those that show the word, unless hidden."""
        session, shared = self.sessions[0].id, self.shared.id
        return {
            "search": ["* clinic", "* narwhalitus", "* narwh*", "* clinic --scope narwhal"],
            "recall": [
                *(f"* {self.key} --context 3", f"* {self.key}#1", f"* {session}"),
                *(f"* note:{self.note}", f"* claim:{self.claim}"),
                *(f"* {self.wanderer.id}", f"* {self.before_wandering}"),
            ],
            "show": [
                *(f"* {session}", f"* {self.key[:8]}#1", f"* note:{self.note}"),
                *(f"* {session} --outline", f"* {self.wanderer.id} --markdown"),
            ],
            "brief": ["*", f"* --scope {WORD[:-1].upper()}S"],
            "describe": ["*"],
            "dump": ["*", "* --full"],
            "audit": ["*"],
            "sessions": ["*", "* --long", f"* --like {shared}", f"* --like {session}"],
            "seen-error": [f"* {ERROR}"],
            "predict": [f"* {shared}", session],
            "topology": ["*"],
            "about": ["* clinic", *(f"* {s} --scope all" for s in ("clinic", "a.md", "commands"))],
            "remember": [f"* again --supersedes {self.note}"],
            "notes": [""],
            "claim": ["therapy"],
            "claims": ["* --all"],
            "done": ["therapy"],
            "export": [""],
            "pr-comment": ["7 --dry-run"],
            "restore": [f"* {session}", f"* {self.key[:8]}"],
            "forget": [f"* {session}", "* --matching clinic", "* --project narwhal"],
            "redact": ["* clinic"],
            "snapshot export": [str(self.home.path / "copy"), "* none --project narwhal"],
            "snapshot import": [str(self.home.path / "copy")],
            "check": [""],
            "sweep": ["* --all"],
            "ingest": [f"claude-code {self.file}"],
            "reindex": [""],
            "doctor": [""],
            "fleet status": [""],
            "fleet push": [""],
        }

    def tool_calls(self):
        return {
            "search": {"query": "clinic"},
            "recall": {"key": self.key, "context": 2},
            "recall of a step": {"key": f"{self.key}#1"},
            "recall of a session": {"key": self.sessions[0].id},
            "recall of a session that moved": {"key": self.wanderer.id},
            "recall of what came before the move": {"key": self.before_wandering},
            "describe": {"topology": True},
            "about": {"subject": "clinic", "scope": "all"},
            "seen_error": {"text": ERROR},
            "sessions": {},
            "predict": {"session": self.shared.id},
            "remember": {"text": "again", "supersedes": self.note},
            "claim": {"subject": "therapy", "release": True},
        }

    def page_questions(self):
        session = {"id": self.sessions[0].id}
        return {
            **{
                name: {}
                for name in ("overview", "activity", "sessions", "galaxy", "alerts", "fleet")
            },
            **dict.fromkeys(("session", "thread", "markdown", "audiences", "attachments"), session),
            "attachment": session | {"digest": "0"},
            "find": session | {"q": "clinic"},
            "landing": {"key": self.first_key, "in": "response", "end": 99},
            "predict": {"id": self.shared.id},
            "search": {"q": "clinic"},
            "episode": {"key": self.key},
            "prose": {"key": self.first_key, "field": "response"},
            "colours": {"code": "pass", "language": "python"},
            "similar": {"like": self.shared.id},
            "seen": {"text": ERROR},
            **{name: {} for name in ("projects", "work", "files", "notes", "usage")},
            "brief": {"scope": f"{WORD[:-1].upper()}S"},
            "history": {"path": "b.md"},
        }

    def showing(self, servers, site):
        """Everything that shows the word."""
        outputs = {}
        for name, lines in self.command_lines().items():
            for line in lines:
                words = [*name.split(), *line.removeprefix("*").split(), "--json"]
                outputs[f"{name} {line}"] = self._run(words)
        for name, arguments in self.tool_calls().items():
            for form, server in servers.items():
                try:
                    outputs[f"{form} {name}"] = server.text(name.split()[0], **arguments)
                except ToolError as error:
                    outputs[f"{form} {name}"] = str(error)
        for name, given in self.page_questions().items():
            query = "&".join(f"{key}={value}".replace(" ", "+") for key, value in given.items())
            outputs[f"page {name}"] = site.request(f"/api/{name}?{query}", site.credentials).text
        outputs["hint"] = self._hint()
        completing = {"COMP_WORDS": "khipumaq search --scope n", "COMP_CWORD": "3"}
        outputs["completion"] = self._run([], _KHIPUMAQ_COMPLETE="bash_complete", **completing)
        # Without its last letter, as the index has it.
        return {name for name, text in outputs.items() if WORD[:-1] in text}

    def _run(self, words, **variables):
        with chdir(self.shop.path):
            options = {"env": self.home.variables | variables, "prog_name": "khipumaq"}
            return CliRunner().invoke(main, words, catch_exceptions=False, **options).output

    def _hint(self):
        self._hinted += 1
        event = {
            "hook_event_name": "PostToolUseFailure",
            "session_id": f"now-{self._hinted}",
            "transcript_path": None,
            "cwd": str(self.shop.path),
            "tool_input": {"command": "make calendar"},
            "error": ERROR,
        }
        with self.shop.start("hook", "claude-code", stdin=-1) as hook:
            return hook.communicate(json.dumps(event).encode())[0].decode()


HIDINGS = {
    "local-only": lambda home: home.add_settings(f"[sources]\nlocal_only = {WORD}"),
    "excluded": lambda home: home.add_settings(f"[sources]\nexclude = {WORD}"),
}
MASKS = {
    "pattern": lambda home: home.add_settings("[redaction.patterns]\nillness = narwhal[a-z]tis"),
    "known value": lambda home: remember(Dirs(home.variables), [WORD]),
}


@pytest.mark.parametrize("rule", [*HIDINGS, *MASKS])
def test_nothing_shows_the_word_once_a_rule_covers_it(standin, rule):
    with GitHub() as github:
        scene = Scene(standin, github)
        with (
            scene.shop.serve("--coordinate") as server,
            scene.shop.serve("--coordinate", "--text") as text_server,
            serving(scene.shop) as site,
        ):
            servers = {"tool": server, "text": text_server}
            tools = {tool["name"] for tool in server.ask("tools/list")["tools"]}
            assert {name.split()[0] for name in scene.tool_calls()} == tools
            assert set(scene.page_questions()) == set(QUESTIONS)
            assert set(scene.command_lines()) == set(commands()) - SILENT

            lines, textless = scene.command_lines().items(), {"activity", "alerts", "colours"}
            # These give only places, kinds and images.
            textless |= {"find", "audiences", "attachments", "attachment"}
            expected = {
                f"{name} {line}" for name, some in lines for line in some if "*" in line[:1]
            }
            expected |= {f"{form} {name}" for form in servers for name in scene.tool_calls()}
            expected = expected - {"tool claim", "text claim"} | {"hint", "completion"}
            expected |= {f"page {name}" for name in set(QUESTIONS) - textless}
            assert expected - scene.showing(servers, site) == set()

            (HIDINGS | MASKS)[rule](scene.home)
            # A session can be resumed only in its real folder, which `restore` must name.
            allowed = {name for name in expected if "restore" in name and rule in MASKS}
            assert scene.showing(servers, site) - allowed == set()
            standin.server.stop()
            assert scene.showing(servers, site) - allowed == set()
            assert "Booked" in server.text("search", query="clinic")
