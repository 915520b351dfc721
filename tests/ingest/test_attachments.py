"""Images and PDFs that the person attached are kept on their machine, and restored."""

import base64
import json
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients import images
from tests.support.home import Home, append, by_key, said
from tests.support.other_clients import (
    Copilot,
    Cursor,
    Gemini,
    GeminiDocument,
    OpenCode,
    OpenCode2,
    OpenCodeTree,
    Pi,
)
from tests.support.transcripts import Claude, Codex, line

MIB = 2**20
IMAGE, PDF, SCREENSHOT = (random.Random(seed).randbytes(3000) for seed in range(3))
ALL_CLIENTS = [Claude, Codex, Gemini, GeminiDocument, OpenCode, OpenCodeTree, Cursor]
ALL_CLIENTS += [OpenCode2, Copilot, Pi]
RESUMED = pytest.mark.parametrize("client", [Claude, Codex])


def encoded(data):
    return base64.b64encode(data).decode()


def media_type(data):
    return "application/pdf" if data is PDF else "image/png"


def block(data):
    source = {"type": "base64", "media_type": media_type(data), "data": encoded(data)}
    return {"type": "document" if data is PDF else "image", "source": source}


def url(data):
    return f"data:{media_type(data)};base64,{encoded(data)}"


def inline(data):
    return {"inlineData": {"mimeType": media_type(data), "data": encoded(data)}}


def typed_data(data):
    return {"type": "image", "mimeType": media_type(data), "data": encoded(data)}


def attach(session, words, *files):
    """Add a prompt with these files, as the session's client writes it."""
    text = {"type": "text", "text": words}
    if isinstance(session, Claude):
        return session.user([text, *map(block, files)])
    if isinstance(session, Cursor):
        return session.message("user", text, *map(block, files))
    if isinstance(session, Gemini):
        return session.message("user", [{"text": words}, *map(inline, files)])
    if isinstance(session, Pi):
        return session.message("user", text, *map(typed_data, files))
    if isinstance(session, Copilot):
        for data in files:
            session.event("session.binary_asset", **typed_data(data))
        return session.user(words)
    if isinstance(session, OpenCode2):
        listed = [{"data": encoded(f), "mime": media_type(f), "source": {}} for f in files]
        return session.user(words, files=listed)
    session.user(words)
    for data in files:
        if isinstance(session, OpenCode):
            session.part(type="file", mime=media_type(data), url=url(data))
        elif data is PDF:
            content = session.records[-2]["payload"]["content"]
            content.append({"type": "input_file", "file_data": url(data)})
        else:
            content = session.records[-2]["payload"]["content"]
            content.append({"type": "input_image", "image_url": url(data)})
            session.records[-1]["payload"].setdefault("images", []).append(url(data))
    return session


def take_screenshot(session):
    """Add a tool call that returns an image."""
    if isinstance(session, Claude):
        file = {"type": "image", "file": {"type": "image/png", "base64": encoded(SCREENSHOT)}}
        session.call("shot", "Read").result("shot", [block(SCREENSHOT)], toolUseResult=file)
        return session.user([block(SCREENSHOT)], isMeta=True)
    if isinstance(session, Codex):
        output = [{"type": "input_image", "image_url": url(SCREENSHOT)}]
        return session.call("shot", "view_image").result("shot", output)
    if isinstance(session, Gemini):
        session.tool("read_file").records[-1]["content"].append(inline(SCREENSHOT))
    elif isinstance(session, Pi):
        session.tool("read").records[-1]["message"]["content"].append(typed_data(SCREENSHOT))
    elif isinstance(session, Copilot):
        session.event("session.binary_asset", **typed_data(SCREENSHOT), description="Image file")
    elif isinstance(session, OpenCode2):
        session.call("read", content=[{"type": "file", "uri": url(SCREENSHOT)}])
    elif isinstance(session, OpenCode):
        session.call("read", input={}, attachments=[{"type": "file", "url": url(SCREENSHOT)}])
    return session


def with_files(client, cwd="/srv/shop"):
    return take_screenshot(attach(client(cwd), "Build this", IMAGE, PDF)).reply("Built.")


def kept(home):
    return sorted(data for (data,) in home.sql("SELECT data FROM attachments"))


def restored(home, session):
    """The answer of `restore`, and the file that it wrote."""
    for folder in (".claude", ".codex"):
        shutil.rmtree(home.path / folder, ignore_errors=True)
    answer = home.json("restore", session.id, "--yes")
    return answer, Path(answer["file"]).read_text()


def reasons(report):
    return [problem["reason"] for problem in report["problems"]]


@pytest.mark.parametrize("client", ALL_CLIENTS)
def test_the_persons_files_are_kept_once_and_a_tools_are_not(home, client):
    session = attach(with_files(client), "And again", IMAGE).reply("Again.")
    assert said(home.swept(session)) == [("Build this", "Built."), ("And again", "Again.")]
    assert kept(home) == sorted([IMAGE, PDF])
    for data in (IMAGE, PDF, SCREENSHOT):
        assert encoded(data)[:24].encode() not in b"".join(home.archived())
    home.assert_sound()
    assert kept(home) == sorted([IMAGE, PDF])


@RESUMED
def test_restore_puts_them_back(home, client):
    before = home.swept(session := attach(client(), "Build this", IMAGE, PDF).reply("Built."))
    answer, text = restored(home, session)
    assert (text, answer["left_out"]["images"]) == (bytes(session).decode(), 0)
    assert home.swept() == before


def test_claude_codes_other_ways_to_attach_are_restored_too(home):
    queued, named, commanded = (random.Random(seed).randbytes(90) for seed in "abc")
    file = {"type": "image", "file": {"type": "image/png", "base64": encoded(named)}}
    session = Claude().user("Go").queued([{"type": "text", "text": "And this"}, block(queued)])
    session.entry("attachment", attachment={"type": "file", "content": file})
    session.user([block(commanded), {"type": "text", "text": "Review it."}], isMeta=True)
    home.swept(session.reply("Done."))
    assert restored(home, session)[1] == bytes(session).decode()


def test_a_mark_or_an_address_in_the_persons_words_stays_text(home):
    home.swept(with_files(Claude))
    mark = f"[attachment:{images.attachment_of(IMAGE).digest}]"
    session = Claude().turn(mark, "A mark.").turn(url(SCREENSHOT), "An address.")
    assert {"[image removed]", mark} < {prompt for prompt, _ in said(home.swept(session))}
    assert encoded(IMAGE) not in restored(home, session)[1]


def test_a_pattern_does_not_spoil_the_mark(home):
    home.configure("[redaction.patterns]\nhex = [0-9a-f]{40}\n")
    home.swept(session := with_files(Claude))
    assert encoded(IMAGE) in restored(home, session)[1]


def test_a_key_that_is_made_of_the_whole_record_does_not_depend_on_the_image(home, tmp_path):
    session = Claude().user([{"type": "text", "text": "Look"}, block(IMAGE)], uuid=None)
    before = home.swept(session)
    session.records[0]["message"]["content"][1]["source"]["data"] = "[image removed]"
    assert by_key(Home(tmp_path / "other").swept(session)).keys() == by_key(before).keys()


def test_they_go_with_the_last_session_that_has_them(home):
    first, second = with_files(Claude), attach(Codex(), "Again", IMAGE)
    home.swept(first, second)
    home.run("forget", first.id, "--yes")
    assert kept(home) == [IMAGE]
    home.run("forget", second.id, "--yes")
    files = [path for path in (home.path / ".local").rglob("*") if path.is_file()]
    assert not [file for file in files if IMAGE[:30] in file.read_bytes()]


def test_no_byte_of_them_reaches_the_fleet_even_from_a_damaged_line(standin):
    laptop = standin.join("laptop")
    for client in ALL_CLIENTS:
        with_files(client).save(laptop)
    torn = attach(Claude(), "Torn", IMAGE)
    whole = bytes(torn)
    laptop.write(torn.name, whole[:2000] + b"\n" + whole[2000:])
    assert len(laptop.sweep()["problems"]) == 2
    assert standin.has_trace_of("Torn")
    for data in (IMAGE, PDF):
        assert not any(standin.has_trace_of(encoded(data)[at : at + 24]) for at in (0, 3900))
        assert not [request for request in standin.server.requests if data[:24] in request.body]


@RESUMED
def test_another_machine_says_where_they_are_and_gets_them_by_a_snapshot(fleet, client, tmp_path):
    laptop, desk = fleet.join("laptop"), fleet.join("desk")
    laptop.swept(session := with_files(client))
    # It has the lines from the fleet store, and so the second import finds them there already.
    desk.run("snapshot", "export", tmp_path / "without")
    desk.run("snapshot", "import", tmp_path / "without")
    answer, text = restored(desk, session)
    assert answer["left_out"]["attachments"] == 2
    assert [notice for notice in answer["notices"] if "(laptop)" in notice]
    assert text.count("a machine that does not have it") == 2
    assert laptop.json("snapshot", "export", tmp_path / "with")["attachments"] == 2
    assert "attachments" in desk.run("snapshot", "export", tmp_path / "with", code=1).stderr
    assert "Added 2 attachments." in desk.run("snapshot", "import", tmp_path / "with").stdout
    answer, text = restored(desk, session)
    assert (answer["left_out"]["attachments"], encoded(IMAGE) in text) == (0, True)
    assert not fleet.has_trace_of(encoded(IMAGE)[:24])


def test_a_snapshot_gives_only_those_of_the_sessions_that_it_gives(home, tmp_path):
    diary = with_files(Claude, "/srv/diary")
    home.swept(diary, attach(Codex(), "Again", IMAGE))
    home.run("snapshot", "export", tmp_path / "shop", "--project", "shop")
    home.run("snapshot", "export", tmp_path / "all")
    for name, settings in (("shop", ""), ("all", "[sources]\nexclude = diary\n")):
        (other := Home(tmp_path / f"with-{name}")).configure(settings)
        assert other.json("snapshot", "import", tmp_path / name)["attachments"] == 1
        assert kept(other) == [IMAGE]
    home.run("forget", diary.id, "--yes")
    assert home.json("snapshot", "export", tmp_path / "all")["attachments"] == 1


def test_a_damaged_attachment_is_neither_restored_nor_exported(home, tmp_path):
    home.swept(session := attach(Claude(), "Look", IMAGE))
    home.sql("UPDATE attachments SET data = x'00'")
    assert restored(home, session)[0]["left_out"]["images"] == 1
    told = home.run("snapshot", "export", tmp_path / "file", "--json", code=1).stdout
    assert json.loads(told)["incomplete"] == [session.id]


@pytest.mark.slow
def test_one_over_the_limit_is_dropped_with_a_notice(home):
    home.save(attach(Claude(), "Compare", bytes(images.MAX_BYTES + 1), IMAGE).reply("Done."))
    (reason,) = reasons(home.sweep())
    assert "over 20 MiB" in reason
    assert (said(home.dump()), kept(home)) == ([("Compare", "Done.")], [IMAGE])


@pytest.mark.slow
@pytest.mark.parametrize("client", [Claude, Codex, GeminiDocument, OpenCode])
def test_a_prompt_over_the_line_limit_keeps_its_words_and_the_files_that_fit(home, client):
    large = [bytes([number]) * 11 * MIB for number in range(3)]
    attach(client(), "Compare", *large, IMAGE).reply("They differ.").save(home)
    assert {"an attachment was dropped" in reason for reason in reasons(home.sweep())} == {True}
    assert said(home.dump()) == [("Compare", "They differ.")]
    assert [(data[0], len(data)) for data in kept(home)] == [
        (data[0], len(data)) for data in sorted([*large[:2], IMAGE])
    ]


def test_a_long_line_that_is_still_being_written_is_waited_for(home):
    session = Claude().turn("One", "Two")
    session.user([block(bytes(33 * MIB)), {"type": "text", "text": "Three"}]).reply("Four")
    whole = bytes(session)
    file = home.write(session.name, whole[: 42 * MIB])
    assert ["unfinished" in reason for reason in reasons(home.sweep())] == [True]
    append(file, whole[42 * MIB :])
    home.sweep()
    assert said(home.dump()) == [("One", "Two"), ("Three", "Four")]
    assert len(home.archived()) == 1


FILES = st.lists(st.binary(min_size=1, max_size=60), max_size=3)


@given(client=st.sampled_from([Claude, Codex, Gemini, Cursor]), words=st.text(), files=FILES)
def test_what_is_detached_comes_back_and_marks_stay(client, words, files):
    for record in attach(client(), words, *files).records:
        marked, attachments, _ = images.detach(record)
        assert images.detach(marked) == (marked, (), "")
        assert images.reattach(marked, {a.digest: a.data for a in attachments}.get) == record


@given(
    words=st.text('"\\/A;,:'),
    sizes=st.lists(st.sampled_from([30, 900, 1500, 2400]), max_size=5),
    piece=st.integers(1, 5000),
    slash=st.sampled_from([b"/", b"\\/"]),
)
def test_however_a_long_line_arrives_only_whole_attachments_are_dropped(words, sizes, piece, slash):
    files = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    parts = [part for data in files for part in ({"text": words}, block(data))]
    whole = line({"type": "user", "content": parts}).replace(b"/", slash)
    pieces = (whole[at : at + piece] for at in range(0, len(whole), piece))
    shortened = bytearray()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(images, "MAX_BYTES", 2000)
        patch.setattr(images, "MAX_BYTES_IN_LONG_LINE", 2700)
        assert images.drop_excess(shortened, pieces, 3000)
    fitting, room = [], 2700
    for data in files:
        if len(data) == 30 or len(data) <= min(2000, room):
            fitting.append(data)
            room -= len(data) * (len(data) > 30)
    record, attachments, problem = images.detach(json.loads(shortened))
    assert [attachment.data for attachment in attachments] == fitting
    assert bool(problem) == (fitting != files)
    assert record["content"][::2] == parts[::2]
