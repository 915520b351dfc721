"""A bad line or file never stops a sweep, and never vanishes."""

import json
import os
import subprocess
import sys

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients.lines import MAX_LINE_BYTES, decode_line
from khipumaq.ingest.reader import MAX_PROBLEMS_PER_FILE
from tests.support.home import COMMAND, append, said
from tests.support.transcripts import Claude, Codex, line

BOTH_TURNS = [("One", "Two"), ("Three", "Four")]


@pytest.fixture(params=[Claude, Codex])
def two_turns(request):
    """A transcript, and its lines up to and after the end of the first turn."""
    transcript = request.param().turn("One", "Two")
    cut = len(transcript.records)
    lines = transcript.turn("Three", "Four").lines()
    return transcript, lines[:cut], lines[cut:]


def reported(report):
    return [(problem["line"], problem["reason"]) for problem in report["problems"]]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (b"\0" * 500 + b"\n", "NUL bytes were dropped"),
        (b"\0" * 9000, "NUL bytes were dropped"),
        (b'{"type":"pr-link","prNu', "a record is cut short; the one glued to it was kept"),
        (b'{"type":"pr-link","pr":', "a record is cut short; the one glued to it was kept"),
        (b'{"type":"mode"}', "2 records on one line; all were kept"),
        (b'{"type":"ai-title","aiTi\n', "not a JSON record"),
        (b"\xff\xfe\x80 noise\n", "bytes that are not UTF-8 were replaced; not a JSON record"),
        (b"[1, 2]\n", "JSON, but not an object"),
        (b"null\n", "JSON, but not an object"),
        (b'{"a":' * 100_000 + b"\n", "not a JSON record"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_damage_is_reported_with_its_line_and_the_records_around_it_are_kept(
    home, two_turns, damage, reason
):
    transcript, before, after = two_turns
    path = home.write(transcript.name, b"".join([*before, damage, *after]))
    assert home.sweep()["problems"] == [
        {"file": str(path), "line": len(before) + 1, "reason": reason}
    ]
    assert said(home.dump()) == BOTH_TURNS
    is_all_kept = reason in ("NUL bytes were dropped", "2 records on one line; all were kept")
    assert home.json("describe")["problems"] == (0 if is_all_kept else 1)
    home.assert_sound()


def test_any_number_of_lines_that_were_all_kept_neither_count_nor_hide_a_loss(home):
    glued = b'{"type":"mode"}\0{"type":"mode"}\n' * (MAX_PROBLEMS_PER_FILE + 5)
    session = Claude().turn("One", "Two")
    home.write(session.name, bytes(session) + glued + b'{"type":"mode"}{"type":"mode"}{"ty\n')
    assert reported(home.sweep())[-1][1].endswith("all were kept; not a JSON record")
    assert home.json("describe")["problems"] == 1


def test_a_whole_record_between_two_cut_ones_is_kept(home):
    session = Claude().turn("One", "Two")
    prompt, reply = session.lines()
    home.write(session.name, reply[:70] + prompt[:-1] + reply[:70] + b"\n" + reply)
    assert len(home.sweep()["problems"]) == 1
    assert said(home.dump()) == [("One", "Two")]


def test_a_bad_line_stays_in_the_archive_and_on_record(home):
    session = Claude().turn("One", "Two")
    home.write(session.name, bytes(session) + b'{"type":"user","message":"half a thou\n')
    first = home.sweep()
    assert home.sweep()["problems"] == []
    assert home.sweep("--all")["problems"] == first["problems"] != []
    assert home.json("describe")["problems"] == 1
    assert b"half a thou" in home.archived()[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b"\r\n").decode().encode("utf-16"),
        lambda data: b"\xfe\xff" + data.decode().encode("utf-16-be"),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "UTF-16", "UTF-16BE"],
)
def test_an_ordinary_file_just_works_however_it_was_saved(home, two_turns, save):
    transcript, _, _ = two_turns
    home.write(transcript.name, save(bytes(transcript)))
    assert said(home.swept()) == BOTH_TURNS
    home.assert_sound()


def test_nul_padding_after_the_last_record_does_not_hide_it(home):
    for ending in (b"\n", b""):
        session = Claude().turn("One", "Two")
        home.write(session.name, bytes(session).rstrip() + ending + b"\0" * 9000)
    assert ["NUL" in reason for _, reason in reported(home.sweep())] == [True, True]
    assert said(home.dump()) == [("One", "Two")] * 2


def test_a_half_written_last_line_is_read_once_it_is_whole_even_after_a_move(home):
    rollout = Codex().user("One").event("agent_message", message="Two")
    data = bytes(rollout)
    path = home.write(rollout.name, data[:-20])
    ((number, reason),) = reported(home.sweep())
    assert (number, "unfinished" in reason) == (len(rollout.records), True)
    append(path, data[-20:])
    home.write(f".codex/archived_sessions/{path.name}", path.read_bytes())
    path.unlink()
    assert said(home.swept()) == [("One", "Two")]
    assert home.archived() == [data]
    assert home.json("describe")["problems"] == 0


@pytest.mark.parametrize("character", ["\u2028", "\u2029", "\x85", "\0", "\x0c"])
def test_characters_that_split_lines_elsewhere_are_only_characters(home, character):
    words = f"before{character}after"
    session = Claude().user(words).bash("cat", words).reply(words)
    assert said(home.swept(session)) == [(words, words)]
    assert home.search("after")["total"] == 1


@pytest.mark.parametrize("half", [chr(0xD83D), chr(0xDCB2)])
def test_a_lone_surrogate_can_be_stored_found_and_recalled(home, half):
    session = Claude().user(f"walrus {half}").bash("cat", f"cut {half}").reply(f"seal {half}")
    home.write(session.name, "".join(json.dumps(record) + "\n" for record in session.records))
    home.swept()
    (hit,) = home.search(f"walrus {half}")["hits"]
    assert home.json("recall", hit["key"])["response"] == "seal \ufffd"
    home.assert_sound()


def test_a_lone_surrogate_inside_a_calls_arguments_is_replaced_too(home):
    (episode,) = home.swept(Codex().user("Go").bash("echo \ud83d").reply("Done."))
    assert episode["steps"][0]["command"] == "echo \ufffd"


def test_a_record_with_bytes_that_are_not_utf8_is_kept(home):
    session = Claude().turn("caf* order", "Two")
    home.write(session.name, bytes(session).replace(b"*", b"\xe9"))
    assert reported(home.sweep()) == [(1, "bytes that are not UTF-8 were replaced")]
    assert said(home.dump()) == [("caf\ufffd order", "Two")]


def test_a_file_name_that_is_not_utf8_is_read(home):
    home.write(os.fsdecode(b".claude/projects/caf\xe9/s\xe9.jsonl"), Claude().turn("One", "Two"))
    assert home.swept()[0]["source_file"].endswith("caf\ufffd/s\ufffd.jsonl")
    assert home.sweep()["unchanged"] == 1


def test_wrong_types_are_reported_and_cost_only_what_cannot_be_read(home):
    session = Claude().user("One", timestamp=[], cwd=7, sessionId=None).entry("user", message=3)
    session.user([5, {"type": "text", "text": "Three"}]).reply("Four", uuid=None)
    home.save(session.user("Lost", type=None))
    assert [number for number, _ in reported(home.sweep())] == [2, 3, 5]
    assert sorted(said(home.dump())) == [("One", ""), ("Three", "Four")]


def test_the_failure_of_a_call_whose_line_was_lost_is_kept(home, two_turns):
    transcript, _, _ = two_turns
    transcript.bash("make", "linker exploded", failed=True)
    del transcript.records[-2]
    home.swept(transcript)
    assert home.search("exploded")["total"] == 1


def test_files_that_cannot_be_read_are_named_every_time(home):
    good = home.save(Claude().turn("One", "Two"))
    os.mkfifo(good.with_name("pipe.jsonl"))
    good.with_name("dangling.jsonl").symlink_to("nowhere")
    good.with_name("loop.jsonl").symlink_to("loop.jsonl")
    good.with_name("up").symlink_to("..")
    home.write(".codex/sessions/rollout-1.json", '{"session": {')
    for _ in range(2):
        problems = home.sweep()["problems"]
        assert [(os.path.basename(p["file"]), p["line"]) for p in problems] == [
            ("dangling.jsonl", 0),
            ("loop.jsonl", 0),
            ("pipe.jsonl", 0),
            ("rollout-1.json", 0),
        ]
    assert said(home.dump()) == [("One", "Two")]


def test_a_file_or_folder_without_permission_is_named_and_read_once_it_has(home):
    file = home.save(Claude().turn("One", "Two"))
    folder = home.save(Claude("/srv/other").turn("Three", "Four")).parent
    file.chmod(0)
    folder.chmod(0)
    # Root reads everything, unless it gives that up.
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (
        os.geteuid() == 0
    )
    output = subprocess.check_output([*unprivileged, *COMMAND, "sweep", "--json"], env=home.env)
    assert {(p["file"], p["reason"]) for p in json.loads(output)["problems"]} == {
        (str(path), "cannot be read: Permission denied") for path in (file, folder)
    }
    file.chmod(0o600)
    folder.chmod(0o700)
    assert len(home.swept()) == 2


@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: data + b"junk" * 9])
def test_a_damaged_compressed_file_is_reported_and_its_good_part_kept(home, spoil):
    rollout = Codex().turn("One", "Two")
    frames = zstandard.compress(bytes(rollout)) + zstandard.compress(line({"type": "other"}) * 9)
    home.write(f"{rollout.name}.zst", spoil(frames))
    ((number, reason),) = reported(home.sweep())
    assert (number, "compressed file is damaged" in reason) == (0, True)
    assert said(home.dump()) == [("One", "Two")]


def test_a_file_of_nothing_but_bad_lines_does_not_flood_the_report(home):
    home.write(Claude().name, "no\n" * (MAX_PROBLEMS_PER_FILE + 50))
    problems = home.sweep()["problems"]
    assert (len(problems), "not listed" in problems[-1]["reason"]) == (MAX_PROBLEMS_PER_FILE, True)


def test_a_line_of_32_mebibytes_is_read(home):
    output = "walrus " + "filler " * (32 * 2**20 // 7) + "narwhal"
    home.swept(Claude().user("Go").bash("cat big", output).reply("Done."))
    assert home.search('"walrus filler" "filler narwhal"')["total"] == 1


PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def sweep_measuring_memory(home):
    command = [sys.executable, "-c", PEAK_MEMORY, *COMMAND, "sweep", "--json"]
    report, peak = subprocess.check_output(command, env=home.env).splitlines()
    return json.loads(report), int(peak)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["", ".zst"])
def test_a_line_over_the_limit_is_skipped_without_being_held(home, suffix):
    rollout = Codex().turn("One", "Two")
    cut = len(rollout.records)
    lines = rollout.turn("Three", "Four").lines()
    path = home.write(rollout.name + suffix, b"")
    with (zstandard.open if suffix else open)(path, "wb") as file:
        for piece in [
            *lines[:cut],
            b'{"type":"compacted","x":"',
            *[b"A" * 10**6] * 200,
            b'"}\n',
            *lines[cut:],
        ]:
            file.write(piece)
    report, peak = sweep_measuring_memory(home)
    ((number, reason),) = reported(report)
    assert (number, f"limit of {MAX_LINE_BYTES >> 20} MiB" in reason) == (cut + 1, True)
    assert said(home.dump()) == BOTH_TURNS
    assert peak < 150e6


@pytest.mark.slow
def test_a_rollout_swollen_by_repeated_images_is_streamed_and_archived_without_them(home):
    rollout = Codex().turn("One", "Two")
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "iVBO" * 10**6}
    path = home.save(rollout)
    for _ in range(60):
        append(path, line({"type": "compacted", "payload": {"replacement_history": [image]}}))
    report, peak = sweep_measuring_memory(home)
    assert (report["episodes"], report["problems"]) == (1, [])
    assert len(home.archived()[0]) < 20_000
    assert peak < 150e6


RECORDS = st.fixed_dictionaries(
    {
        "type": st.just("user"),
        "uuid": st.uuids().map(str),
        "message": st.recursive(
            st.text(), lambda inner: st.dictionaries(st.text(max_size=3), inner, max_size=3)
        ),
    }
)


@given(
    first=RECORDS, second=RECORDS, cut=st.floats(0, 1), padding=st.sampled_from([b"", b"\0" * 9])
)
def test_a_record_survives_whatever_stub_it_is_glued_to(first, second, cut, padding):
    stub = line(first)[: int(cut * (len(line(first)) - 1))]
    assert decode_line(stub + padding + line(second)[:-1]).records[-1] == second


@given(st.binary().filter(lambda data: data.strip(b" \t\r\n\xef\xbb\xbf")))
def test_any_bytes_are_a_record_or_a_problem(data):
    decoded = decode_line(data)
    assert decoded.records if decoded.verbatim else decoded.reason
