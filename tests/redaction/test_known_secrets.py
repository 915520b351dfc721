"""Values that are redacted because this machine has met them, and commands that print one."""

import base64
import json
import random
import string
from concurrent.futures import ProcessPoolExecutor

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients.lines import Block
from khipumaq.clients.scrub import Scrubber
from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.model import Card, Episode, Origin, Place, Step
from khipumaq.redaction import Redactor, remember
from khipumaq.redaction.masking import masked_card, masked_episode, masked_origin
from khipumaq.system.paths import Dirs
from tests.support.home import said
from tests.support.other_clients import Gemini, OpenCode
from tests.support.transcripts import Claude, Codex, line

_random = random.Random(3)


def generated(length=20):
    return "".join(_random.choices(string.ascii_letters + string.digits, k=length))


SECRET = generated()
CHOSEN = "Harbor" + "2024!"


def settings_in(folder, **more):
    return Settings(Dirs({"HOME": str(folder)}), **more)


@pytest.fixture
def settings(tmp_path):
    return settings_in(tmp_path)


def read(redactor, *records):
    block = Block(b"".join(map(line, records)), 1)
    return [each.record for each in Scrubber(redactor).lines(block)]


def test_a_value_redacted_once_is_redacted_before_after_and_in_later_sweeps(home):
    first = Claude().turn(f"Try x{SECRET}y", "No").bash("cat .env", f"DB_PASSWORD={SECRET}\n")
    home.swept(first.reply(f"It is {SECRET}"))
    later = home.swept(Codex().turn(f"And {SECRET}?", "Yes"))
    assert {prompt for prompt, _ in said(later)} >= {"And [redacted:password]?"}
    assert SECRET.encode() not in home.everything_stored()
    files = list((home.path / ".local/state/khipumaq").glob("secret-*"))
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600, 0o600]
    assert not any(SECRET[4:12].encode() in file.read_bytes() for file in files)


def test_a_dry_run_learns_nothing(home):
    path = home.save(Claude().turn(f"DB_PASSWORD={SECRET}", "Two"))
    home.run("ingest", "claude-session", str(path), "--dry-run")
    assert not list(home.path.rglob("secret-*"))


@pytest.mark.parametrize(
    "value",
    [
        "9b7cfc9e1d4a2f6b8c0d3e5f7a9b1c2d4e6f8a0b",
        "9b7cfc9e1d4a",
        "5605eadd-7308-4713-9e81-52ddd9beb758",
        "claude-sonnet-4-5-20250929",
        "Qwen2.5-VL-7B-Instruct",
        "gpt-4o-mini-2024-07-18",
        "Ed25519PrivateKey",
        "api-7d9f8b6c5d-x2k9q",
        "correct-horse-battery",
        "0123456789abcdef" * 2,
        "1234567890" * 3,
        "abcdefghijklmnopqrstuvwxyz0123456789",
        "toolu_" + generated(24),
        CHOSEN,
    ],
)
def test_a_value_that_may_be_something_else_is_not_learned(settings, value):
    redactor = Redactor(settings, learn=True)
    assert redactor.text(f'DB_PASSWORD="{value}"') == 'DB_PASSWORD="[redacted:password]"'
    assert redactor.text(f"see {value}") == f"see {value}"


def test_at_least_95_in_100_generated_values_are_learned(settings):
    values = [generated(length) for length in (12, 16, 24, 40) for _ in range(100)]
    Redactor(settings, learn=True).text("".join(f"DB_PASSWORD={value}\n" for value in values))
    assert Redactor(settings).text(" ".join(values)).count("[redacted:") >= 380


def test_what_base64_encodes_is_learned_too(settings):
    encoded = base64.b64encode(SECRET.encode()).decode()
    Redactor(settings, learn=True).text(f"kind: Secret\ndata:\n  db: {encoded}\n")
    assert Redactor(settings).text(f"see {SECRET}") == "see [redacted:secret]"


def test_the_match_of_a_persons_pattern_is_not_learned(tmp_path):
    with_pattern = Redactor(settings_in(tmp_path, patterns={"own": r"\w{20}"}), learn=True)
    assert with_pattern.text(SECRET) == "[redacted:own]"
    assert Redactor(settings_in(tmp_path)).text(SECRET) == SECRET


def learn(folder, values):
    redactor = Redactor(settings_in(folder), learn=True)
    for value in values:
        redactor.text(f"API_KEY={value}")


def test_processes_learn_side_by_side_and_a_running_one_sees_it(tmp_path):
    running = Redactor(settings_in(tmp_path))
    before, values = running.fingerprint, [generated(32) for _ in range(40)]
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(learn, [tmp_path] * 2, [values[:30], values[10:]]))
    assert set(running.text(" ".join(values)).split()) == {"[redacted:secret]"}
    assert running.fingerprint != before


def test_a_line_that_a_crash_cut_short_spoils_no_other(settings):
    remember(settings.dirs, ["first"])
    with (settings.dirs.state / "secret-digests").open("a") as file:
        file.write("0123 0 6 ab")
    remember(settings.dirs, ["second"])
    assert Redactor(settings).text("first second") == "[redacted:text] [redacted:text]"


@given(text=st.text(min_size=4, max_size=30), ascii_only=st.booleans())
def test_a_remembered_text_is_found_inside_words_and_nested_json(
    tmp_path_factory, text, ascii_only
):
    settings = settings_in(tmp_path_factory.mktemp("home"), redact=False)
    remember(settings.dirs, [text])
    redactor, spelled = Redactor(settings), f"☃{text}☃"
    for _ in range(3):
        (record,) = read(redactor, {"a": spelled})
        assert "[redacted:text]" in record["a"]
        assert read(redactor, record) == [record]
        spelled = json.dumps(spelled, ensure_ascii=ascii_only)


def test_a_remembered_text_spares_marks_and_ids(settings):
    attachment = f"[attachment:{'0123' * 16}]"
    remember(settings.dirs, ["dact", "text", "0123"])
    record = {"uuid": "0123", "note": f"text 0123 {attachment}"}
    assert read(Redactor(settings), record) == [
        {"uuid": "0123", "note": f"[redacted:text] [redacted:text] {attachment}"}
    ]


def test_a_remembered_text_is_found_as_a_whole_number_outside_the_structure(settings):
    remember(settings.dirs, ["73915528"])
    record = {"id": 73915528, "input": {"code": 73915528, "all": [73915528], "size": 173915528}}
    (result,) = Scrubber(Redactor(settings)).lines(Block(line(record), 1))
    assert result.record == {
        "id": 73915528,
        "input": {"code": "[redacted:text]", "all": ["[redacted:text]"], "size": 173915528},
    }


def test_only_remembered_leaves_every_other_secret(settings):
    Redactor(settings, learn=True).text(f"API_KEY={SECRET}")
    remember(settings.dirs, ["my diary"])
    redacted = Redactor(settings, only_remembered=True).text(f"API_KEY={SECRET} my diary")
    assert redacted == f"API_KEY={SECRET} [redacted:text]"


@pytest.mark.parametrize("size", [3, 2**16 + 1])
def test_a_text_of_the_wrong_size_is_refused(settings, size):
    with pytest.raises(KhipumaqError, match="4 bytes to 64 KiB"):
        remember(settings.dirs, ["a" * size])


@pytest.mark.parametrize("client", [Claude, Codex, Gemini, OpenCode])
def test_the_output_of_a_command_that_prints_a_secret_is_not_stored(home, client):
    session = client().user("Log in").bash("echo $DB_PASSWORD", f"{CHOSEN}\n")
    session.bash("cat release", "Spring2025!\n").reply("Done").save(home)
    home.sweep()
    assert CHOSEN.encode() not in home.everything_stored()
    assert "Spring2025!" in str(home.dump())


@pytest.mark.parametrize("client", [Claude, Codex])
def test_the_output_may_be_read_by_a_later_run_than_its_command(home, client):
    session = client().user("Log in").bash("echo $DB_PASSWORD", f"{CHOSEN}\n")
    if client is Claude:
        session.records[-1]["toolUseResult"] = {"stdout": CHOSEN, "stderr": ""}
    whole = bytes(session.reply("Done"))
    home.write(session.name, whole[: whole.rindex(b"\n", 0, whole.index(CHOSEN.encode())) + 1])
    home.sweep()
    home.swept(session)
    assert b"[redacted:secret]" in b"".join(home.archived())
    assert CHOSEN.encode() not in home.everything_stored()


def test_an_id_that_is_used_again_belongs_to_its_latest_call(settings):
    def call(command, output):
        return [
            {"payload": {"call_id": "call_0", "arguments": json.dumps({"cmd": command})}},
            {"payload": {"call_id": "call_0", "output": output}},
        ]

    records = read(
        Redactor(settings, learn=True), *call("gh auth token", CHOSEN), *call("ls", "Spring2025!")
    )
    outputs = [record["payload"]["output"] for record in records[1::2]]
    assert outputs == ["[redacted:secret]", "Spring2025!"]


def test_masking_judges_an_output_by_its_command_and_takes_what_an_old_rule_left(settings):
    steps = (
        Step("Bash", command="gh auth token", output=f"{CHOSEN}\n"),
        Step("Bash", command="cat .env", output="SMTP_PASSWORD=[redacted:password] ltps zocc ipwv"),
        Step("Bash", command="cat .env", output=f"DB_PASSWORD=[redacted:password]#{SECRET}"),
    )
    redactor = Redactor(settings)
    masked = masked_episode(episode_with(steps), redactor)
    assert [step.output for step in masked.steps] == [
        "[redacted:secret]\n",
        "SMTP_PASSWORD=[redacted:password]",
        "DB_PASSWORD=[redacted:password]",
    ]
    assert masked_episode(masked, redactor) is masked


def test_masking_a_failure_reaches_its_lines_and_its_fix(settings):
    remember(settings.dirs, [CHOSEN])
    failure = {"key": "k", "lines": [CHOSEN], "error": CHOSEN, "fix": [Step("Bash", input=CHOSEN)]}
    card = Card("failure", "id", episode_with(()).origin, "", 1, msgspec.msgpack.encode(failure))
    masked = masked_card(card, Redactor(settings))
    assert masked.data.count(b"[redacted:text]") == 3
    assert masked_card(masked, Redactor(settings)) is masked


def test_masking_reaches_the_folders_that_a_session_moved_through(settings):
    remember(settings.dirs, [CHOSEN])
    places = (Place(f"/srv/{CHOSEN}", CHOSEN, "", ""),)
    origin = msgspec.structs.replace(episode_with(()).origin, current=places, earlier=places)
    assert CHOSEN not in repr(masked_origin(origin, Redactor(settings)))


def episode_with(steps):
    def blank(kind, **given):
        required = {field.name: "" for field in msgspec.structs.fields(kind) if field.required}
        return kind(**required | given)

    return blank(Episode, origin=blank(Origin), steps=steps)
