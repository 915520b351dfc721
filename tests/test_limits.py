"""What is over a limit is refused, in little memory, and the rest is kept."""

import io
import json
import re
import resource
from importlib import import_module
from pathlib import Path

import msgspec
import pytest
import zstandard

from khipumaq.clients.fields import MAX_VALUES
from khipumaq.clients.lines import MAX_LINE_BYTES, decode_line
from khipumaq.clients.wiring.documents import FileError, Toml
from khipumaq.snapshot import format
from khipumaq.store.sqlite.bodies import MAX_CHUNK_BYTES
from tests.support.histories import ClaudeHistory
from tests.support.home import append, said
from tests.support.other_clients import GeminiDocument, OpenCode, OpenCodeTree
from tests.support.transcripts import Claude, Codex, line

MIB = 2**20
TURN = [("One", "Two")]


def capped(home, *args, code=0, mebibytes=400, stdin=None):
    """What the command prints. The cap on processor time only ends one that runs away."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    process = home.start(*args, "--json", preexec_fn=cap, stdin=stdin)
    output, errors = process.communicate()
    assert (process.returncode, b"Traceback" in errors) == (code, False), errors
    return errors.decode() if code else json.loads(output)


def reasons(home, **cap):
    return [problem["reason"] for problem in capped(home, "sweep", **cap)["problems"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([(b'{"a":"', 1), (b"a", MAX_LINE_BYTES), (b'"}', 1)], "limit of 40 MiB"),
        ([(b'{"a":[', 1), (b"{},", 10 * MIB), (b"{}]}", 1)], "JSON values"),
        ([(b"{}", 10 * MIB)], "JSON values"),
        ([(b'{"a":', 1), (b"[", 10 * MIB)], "JSON values"),
        ([(b'{"a":' * 5000, 1), (b"1", 1), (b"}", 5000)], "not a JSON record"),
        ([(b'{"a":', 400), (b'"', 1), (b"a", 30 * MIB)], "not a JSON record"),
    ],
    ids=["long", "many values", "many records", "many brackets", "deep", "many starts"],
)
def test_a_line_over_a_limit_costs_only_itself(home, parts, reason):
    session = Claude().turn("One", "Two")
    bad = b"".join(part * count for part, count in parts)
    home.write(session.name, bad + b"\n" + bytes(session))
    assert [reason in each for each in reasons(home)] == [True]
    assert said(home.dump()) == TURN


@pytest.mark.slow
def test_no_depth_of_nesting_stops_a_sweep(home):
    """Near Python's limit, a record can be decoded and still be too deep for a later step."""
    depths = [*range(455, 500, 3), *range(910, 1000, 3)]
    nested = ['{"a":' * depth + "1" + "}" * depth for depth in depths]
    typed = ClaudeHistory().typed(Claude(), "Deep", {"1": "@"})
    home.write(typed.name, "".join(bytes(typed).decode().replace('"@"', each) for each in nested))
    append(home.path / typed.name, ClaudeHistory().typed(Claude(), "Shallow"))
    rows = OpenCode().user("Rows")
    for each in nested:
        home.save(Claude(agent="a").turn("One", "Two")).with_suffix(".meta.json").write_text(each)
        rows.message("assistant").part().records[-1]["data"] = f'{{"text":{each}}}'
    rows.save(home)
    assert len(home.sweep()["problems"]) == 2 * len(depths)
    assert sorted(said(home.dump())) == [*TURN * len(depths), ("Rows", ""), ("Shallow", "")]


def test_a_client_setting_too_deep_to_edit_is_left_alone(home):
    document = Toml(home.write("config.toml", "mcp = {a = " + "[" * 150 + "]" * 150 + "}"))
    with pytest.raises(FileError, match="left alone"):
        document.put(("mcp", "khipumaq"), "on")


def test_what_stands_inside_a_string_is_not_counted_as_values():
    record = {"text": '{"a":[1,"\\\\"]}, ' * (MAX_VALUES // 2), "path": "C:\\", "then": "{} " * MIB}
    assert decode_line(line(record)).records == [record]


def test_a_prompt_of_unclosed_tags_is_kept(home):
    prompt = "See " + "<pasted_content>" * 100_000 + "</pasted_content"
    home.save(Claude().turn(prompt, "Two"))
    assert reasons(home) == []
    assert said(home.dump()) == [(prompt, "Two")]


@pytest.mark.slow
def test_a_prompt_of_32_mebibytes_is_read_in_a_few_times_its_size(home):
    home.save(Claude().turn("filler " * (32 * MIB // 7) + "narwhal", "Two"))
    assert reasons(home) == []
    assert home.search("narwhal")["total"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("item", "count", "reason"), [(b"{},", 10 * MIB, "JSON values"), (b" ", 50 * MIB, "40 MiB")]
)
def test_a_document_over_a_limit_is_refused(home, item, count, reason):
    home.write(GeminiDocument().name, b'{"sessionId":"a","messages":[' + item * count + b"{}]}")
    assert [reason in each for each in reasons(home)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("builder", [OpenCode, OpenCodeTree])
def test_a_row_over_a_limit_costs_only_itself(home, builder):
    session = builder().user("One").bash("cat", "a" * 2 * MAX_LINE_BYTES)
    session.part().records[-1]["data"] = '{"a":[' + "{}," * 5 * MIB + "{}]}"
    session.reply("Two").save(home)
    long, crowded = reasons(home, mebibytes=250)
    assert ("limit of 40 MiB" in long, "JSON values" in crowded) == (True, True)
    assert said(home.dump()) == TURN


@pytest.mark.slow
@pytest.mark.parametrize("filling", [b"\n", b"{}\n", b"a"])
def test_a_compression_bomb_is_given_up_and_its_start_kept(home, filling):
    rollout = Codex().turn("One", "Two")
    frame = zstandard.compress(filling * 16 * MIB)
    home.write(f"{rollout.name}.zst", zstandard.compress(bytes(rollout)) + frame * 200)
    assert "expands more than" in reasons(home)[0]
    assert said(home.dump()) == TURN


@pytest.mark.parametrize("endless", [False, True])
def test_giant_settings_are_refused(home, endless):
    path = home.configure("[sources]\nexclude = " + "/a," * MIB)
    if endless:
        path.unlink()
        path.symlink_to("/dev/zero")
    assert "over 256 KiB" in capped(home, "sweep", code=1)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [(["remember", "-"], 2, "4,000"), (["seen-error"], 2, "over 16")],
)
def test_endless_standard_input_is_refused(home, command, code, message):
    with open("/dev/zero", "rb") as endless:
        assert message in capped(home, *command, code=code, stdin=endless)


def test_of_a_giant_query_the_ends_are_read(home):
    home.swept(Claude().turn("walrus", "narwhal"))
    assert capped(home, "search", *["the " * 30_000] * 8, "narwhal")["total"] == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (format.ChunkEntry("0", MAX_CHUNK_BYTES + 1), "over 512 MiB"),
        (msgspec.Raw(b" " * 100 * MIB), "no part of a snapshot"),
        (msgspec.Raw(b'{"a":' * MIB), "no part of a snapshot"),
    ],
    ids=["piece", "entry", "deep"],
)
def test_a_snapshot_over_a_limit_is_refused(home, entry, message):
    writer = format.SnapshotWriter(file := io.BytesIO())
    writer.add(entry)
    writer.finish()
    path = home.write("snapshot", file.getvalue())
    assert message in capped(home, "snapshot", "import", path, code=1)
    assert not home.store.exists()


@pytest.mark.slow
def test_too_little_memory_is_explained_and_loses_nothing(home):
    home.save(Claude().turn("🦭" + "filler " * (32 * MIB // 7), "Two"))
    assert "Out of memory" in capped(home, "sweep", code=1, mebibytes=200)
    assert home.sweep()["episodes"] == 1


def test_each_limit_in_the_manual_is_the_constant_that_it_names():
    page = (Path(__file__).parents[1] / "docs/internals/limits.md").read_text()
    rows = re.findall(r"^\|[^|]*\| ([\d,]+)( [KM]iB)?[^|]*\|.*`([\w.]+)\.(\w+)` \|$", page, re.M)
    assert len(rows) == len(re.findall(r"^\|[^|]*\| \d", page, re.M)) > 20
    for number, unit, module, name in rows:
        stated = int(number.replace(",", "")) * {"": 1, " KiB": 2**10, " MiB": MIB}[unit]
        assert getattr(import_module(f"khipumaq.{module}"), name) == stated, name


@pytest.mark.slow
def test_a_prompt_with_endless_attachments_keeps_its_words_in_little_memory(home):
    image = {"type": "image", "source": {"type": "base64", "data": "@"}}
    session = Claude().turn([*[image] * 50, {"type": "text", "text": "One"}], "Two")
    start, *rest = bytes(session).split(b"@")
    path = home.write(session.name, start)
    for piece in rest:
        append(path, b"iVBO" * 2 * MIB + piece)
    assert ["attachment was dropped" in each for each in reasons(home)] == [True]
    assert said(home.dump()) == TURN
