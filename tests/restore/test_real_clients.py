"""The real clients resume what was restored, with a scripted model that checks their requests."""

import base64
import json
import random
import shutil
import struct
import zlib

import pytest

from khipumaq.clients.trail import LEFT_OUT
from tests.support.client_homes import CLAUDE, CODEX
from tests.support.forgetting import PHRASE
from tests.support.home import Home, by_key
from tests.support.real_clients import RealClients
from tests.support.scripted_model import ScriptedModel
from tests.support.transcripts import Claude

pytestmark = pytest.mark.clients

TOKEN = "ghp_" + "aB3" * 12
ODD_FOLDER = 'work/Ada\'s "shop" $(é) 🚀'
FOLDERS = {"claude": ".claude/projects", "codex": ".codex/sessions"}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def png(side=64):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    noise = random.Random(1)
    rows = b"".join(b"\0" + noise.randbytes(side * 3) for _ in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def resumed(model, clients, command, prompt="And what next?"):
    """The conversation that the model was sent."""
    model.requests.clear()
    assert model.reply in clients.paste(command, prompt)
    assert model.refusals == []
    request = json.loads(next(r for r in reversed(model.requests) if prompt in r))
    return request.get("messages") or request["input"]


def replies(conversation):
    return [
        block["text"]
        for message in conversation
        if message.get("role") == "assistant"
        for block in message["content"]
        if "text" in block
    ]


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_deleted_session_goes_on_in_a_second_home(fleet, model, client):
    laptop, desk = fleet.join("laptop"), fleet.join("desk")
    there, here = RealClients(laptop, model.url), RealClients(desk, model.url, ODD_FOLDER)
    image = there.project / "logo.png"
    image.write_bytes(png())
    model.reply, model.thought = "We keep prices as Decimal.", "Floats drift."
    if client == "claude":
        model.calls = [("Read", {"file_path": str(image)})]
        there.claude("How should we store prices? See @logo.png")
    else:
        there.codex("How should we store prices?", "--image", image)
    laptop.sweep()
    session = laptop.dump()[0]["session_id"]
    model.reply, model.thought = "Half up.", f"The token is {TOKEN}, which I must not repeat."
    model.sealed = f"gAAAA{TOKEN}"
    resume = {"claude": "claude --resume", "codex": "codex resume"}[client]
    there.paste(f"cd src/shop && {resume} {session}", "And how do we round?")
    laptop.sweep()
    before = by_key(laptop.dump())
    shutil.rmtree(laptop.path / FOLDERS[client])

    restored = desk.json("restore", session[:13], "--cwd", here.project)
    assert restored["left_out"]["images"]
    assert restored["left_out"]["reasoning"] == 1
    assert desk.sweep()["problems"] == []
    assert by_key(desk.dump()) == before

    model.reply, model.thought = "Next, the tests.", ""
    conversation = resumed(model, here, restored["command"])
    sent = json.dumps(conversation, ensure_ascii=False)
    assert replies(conversation) == ["We keep prices as Decimal.", "Half up."]
    for words in ("How should we store prices?", "And how do we round?", "Floats drift."):
        assert words in sent
    assert "image removed" in sent
    assert "The token is" not in sent
    assert json.dumps(str(here.project), ensure_ascii=False)[-8:-1] in sent

    desk.sweep(), laptop.sweep()
    after = by_key(laptop.dump())
    (new,) = [episode for key, episode in after.items() if key not in before]
    assert (new["session_id"], new["host"], new["response"]) == (session, "desk", model.reply)
    assert {key: after[key] for key in before} == before
    desk.assert_sound()

    # And back again, with the turn that the second home added.
    if client == "codex":
        there.codex_command("delete", "--force", session)
    back = laptop.json("restore", session)
    assert back["cwd"] == str(there.project)
    assert replies(resumed(model, there, back["command"], "Home again"))[-1] == "Next, the tests."


@pytest.mark.parametrize(
    ("client", "fault"),
    [("claude", "signature"), ("claude", "base64"), ("codex", "encrypted")],
)
def test_the_archives_own_lines_would_be_refused(home, model, client, fault):
    clients = RealClients(home, model.url)
    if fault == "base64":
        data = {
            "type": "base64",
            "media_type": "image/png",
            "data": base64.b64encode(png()).decode(),
        }
        blocks = [{"type": "image", "source": data}, {"type": "text", "text": "What is it?"}]
        home.save(Claude(str(clients.project)).turn(blocks, "A logo."))
    else:
        model.thought, model.sealed = f"The token is {TOKEN}.", f"gAAAA{TOKEN}"
        getattr(clients, client)("Hello")
    home.sweep()
    (file,) = (home.path / FOLDERS[client]).rglob("*.jsonl")
    file.write_bytes(home.archived()[0])
    clients.paste(home.json("restore", home.dump()[0]["session_id"])["command"], "Hi", check=False)
    assert any(fault in refusal for refusal in model.refusals)


@pytest.mark.parametrize("name", [*CLAUDE, *CODEX])
def test_each_releases_sessions_resume_with_the_history_that_their_own_files_give(
    tmp_path, home, model, client_homes, name
):
    original = Home(tmp_path / "original")
    client_homes.copy(name, original)
    for file in original.path.glob(".c*/*"):
        # Their hooks, servers and databases are of the machine that wrote them.
        if file.is_file():
            file.unlink()
    (original.path / ".claude.json").unlink(missing_ok=True)
    original.sweep()
    home.store.parent.mkdir(parents=True)
    shutil.copytree(original.store.parent, home.store.parent, dirs_exist_ok=True)
    there, here = RealClients(original, model.url), RealClients(home, model.url, ODD_FOLDER)
    if name in CODEX:
        config = original.path / ".codex/config.toml"
        config.write_text(config.read_text().replace("scripted", "mock"))
    episodes, sessions = home.dump(), home.json("sessions", "--limit", 100)["sessions"]
    histories = []
    for session in (session["session_id"] for session in sessions):
        command = home.json("restore", session, "--cwd", here.project)["command"]
        history = replies(resumed(model, here, command))
        if name == "codex-0.27.0":
            # Codex does not read the original any more.
            expected = [e["response"] for e in episodes if e["session_id"] == session]
        else:
            expected = replies(resumed(model, there, original.json("restore", session)["command"]))
        assert history == expected
        histories += history
    assert histories
    assert home.sweep()["episodes"] == len(sessions)


def test_claude_code_finds_it_in_a_folder_with_a_very_long_name(home, model):
    clients = RealClients(home, model.url, "long" * 30 + "/" + "é🚀more" * 20)
    session = Claude().turn("walrus", "A marine mammal.")
    home.swept(session)
    (home.path / session.name).unlink()
    home.run("restore", session.id, "--cwd", clients.project)
    # This looks in the current folder's sessions only.
    clients.claude("And narwhals?", "--continue")
    assert "A marine mammal." in model.requests[-1]


@pytest.mark.parametrize(
    ("client", "variable"), [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")]
)
def test_the_command_takes_a_moved_client_folder_along(home, model, client, variable):
    home.variables[variable] = str(home.path / "moved here")
    clients = RealClients(home, model.url)
    getattr(clients, client)("Hello")
    session = home.swept()[0]["session_id"]
    shutil.rmtree(home.path / "moved here" / FOLDERS[client].partition("/")[2])
    command = home.json("restore", session)["command"]
    del home.variables[variable]
    assert replies(resumed(model, clients, command)) == ["Noted."]


def test_a_damaged_line_does_not_cut_off_what_came_before(home, model):
    clients = RealClients(home, model.url)
    session = Claude().turn("First", "One.").turn("Second", "Two.").turn("Third", "Three.")
    lines = session.lines()
    lines[3] = lines[3][:40] + b"\n"
    file = home.write(session.name, b"".join(lines))
    home.sweep()
    file.unlink()
    restored = home.json("restore", session.id)
    assert restored["left_out"]["damaged_lines"] == 1
    assert replies(resumed(model, clients, restored["command"])) == ["One.", "Three."]


def test_codex_gives_another_persons_session_none_of_their_permissions(
    tmp_path, home, model, client_homes
):
    client_homes.copy("codex-0.169.0", home)
    session = "01a2acf5-e43c-7ad0-a527-8b1f14e90593"
    home.sweep()
    granted = {}
    for person in ("the user", "Grace"):
        shutil.rmtree(home.path / ".codex")
        clients = RealClients(home, model.url, person)
        config = home.path / ".codex/config.toml"
        lines = config.read_text().replace("scripted", "mock").splitlines(keepends=True)
        config.write_text("".join(x for x in lines if not x.startswith(("approval", "sandbox"))))
        home.configure(f"[khipumaq]\nperson = {person}\n")
        home.run("restore", session, "--cwd", clients.project, "--yes")
        with clients.codex_server() as ask:
            thread = ask("thread/resume", threadId=session)
        assert thread["cwd"] == str(clients.project)
        granted[person] = thread["approvalPolicy"], thread["sandbox"]["type"]
    assert granted == {
        "the user": ("never", "dangerFullAccess"),
        "Grace": ("on-request", "readOnly"),
    }


def test_codexs_index_of_a_file_deleted_by_hand_is_repaired_as_the_notice_says(home, model):
    clients = RealClients(home, model.url)
    # Redaction makes the restored file shorter than the one that Codex has indexed.
    clients.codex(f"What is {TOKEN}?")
    session = home.swept()[0]["session_id"]
    shutil.rmtree(home.path / FOLDERS["codex"])
    assert f"`codex delete {session}`" in " ".join(home.json("restore", session)["notices"])
    clients.codex_command("delete", "--force", session)
    resumed(model, clients, home.json("restore", session)["command"])
    with clients.codex_server() as ask:
        assert len(ask("thread/resume", threadId=session)["thread"]["turns"]) == 2


def test_a_fork_of_a_rewound_thread_brings_every_file_that_it_builds_on(
    tmp_path, home, model, client_homes
):
    rewound = "01a2acfc-5154-7d21-b6e3-b7d3ae6f43df"
    for name, file in client_homes.transcripts():
        if rewound in file.name:
            home.write(name, file.read_bytes())
    there = RealClients(home, model.url)
    config = home.path / ".codex/config.toml"
    config.write_text(config.read_text().replace("scripted", "mock"))
    model.reply = "Forked."
    there.codex_command("exec", "--skip-git-repo-check", "fork", rewound, "Try it in Go.")
    fork = home.swept()[-1]["session_id"]
    shutil.rmtree(home.path / ".codex")
    here = RealClients(home, model.url, "a/much/longer" * 12)
    restored = home.json("restore", fork, "--cwd", here.project)
    assert len(restored["written"]) == 3
    history = replies(resumed(model, here, restored["command"]))
    assert history == ["Call it drover.", "Python it is.", "Forked."]


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_redacted_session_goes_on_with_its_image(home, model, client):
    clients = RealClients(home, model.url)
    image = clients.project / "logo.png"
    image.write_bytes(png())
    model.reply = f"It says {PHRASE}."
    if client == "claude":
        clients.claude(f"Is {PHRASE} in @logo.png")
    else:
        clients.codex(f"Is {PHRASE} in it?", "--image", image)
    before = by_key(home.swept())
    home.run("redact", PHRASE, "--yes")
    image.unlink()
    # With the client's index of its files, as on a machine that never had the session.
    shutil.rmtree(home.path / FOLDERS[client])
    for index in home.path.glob(".codex/*.sqlite*"):
        index.unlink()
    restored = home.json("restore", next(iter(before.values()))["session_id"])
    model.reply = "Next, the tests."
    conversation = resumed(model, clients, restored["command"])
    assert replies(conversation)[0].startswith("It says [redacted:")
    assert "iVBORw0KGgo" in json.dumps(conversation)
    assert len(by_key(home.swept()).keys() - before.keys()) == 1


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_session_goes_on_without_the_turn_that_was_left_out(home, model, client):
    home.configure("[sources]\nexclude = diary")
    clients = RealClients(home, model.url)
    diary = home.write("diary/may.md", "A narwhal.").parent
    model.reply = "One."
    getattr(clients, client)("First")
    session = home.swept()[0]["session_id"]
    resume = {"claude": "claude --resume", "codex": "codex resume"}[client]
    model.reply = "Of a narwhal."
    if client == "claude":
        model.calls = [("Bash", {"command": f"cd {diary} && cat may.md"})]
        clients.paste(f"cd src/shop && {resume} {session}", "Summarise May")
    else:
        clients.paste(f"cd diary && {resume} {session}", "Summarise May")
    model.reply = "Three."
    clients.paste(f"cd src/shop && {resume} {session}", "Third")
    assert [episode["user_message"] for episode in home.swept()].count(LEFT_OUT) == 1
    assert not home.has_trace_of("narwhal")
    shutil.rmtree(home.path / FOLDERS[client])
    if client == "codex":
        clients.codex_command("delete", "--force", session)
    conversation = resumed(model, clients, home.json("restore", session)["command"])
    assert replies(conversation) == ["One.", "Three."]
    assert "narwhal" not in json.dumps(conversation)
