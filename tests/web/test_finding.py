"""What the page asks to find text, to list a period's sessions, and to show attachments."""

import base64
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from khipumaq.app.attachments import attachment, attachments
from khipumaq.app.context import Context
from khipumaq.caller import TRUSTED
from khipumaq.errors import NotFoundError
from khipumaq.search.filters import Criteria
from khipumaq.web.finding import find, landing
from khipumaq.web.listing import listing
from khipumaq.web.markup import file_lines
from khipumaq.web.sessions import zone_named
from tests.support.transcripts import START, Claude, Codex, png

DAY = timedelta(days=1)


def context_of(home):
    return Context(home.variables, TRUSTED)


def test_a_find_counts_what_is_drawn_and_a_prompt_once(pair):
    writer, reader = pair
    session = Claude().user("Feed the walrus").reply("The **wal**rus? `the` walrus.")
    session.tool(
        "Edit", "the walrus", file_path="a", old_string="the walrus", new_string="the walrus\nb"
    )
    writer.swept(session.bash("echo The  Walrus", "the\nwalrus").reply("Fed."))
    finds = find(context_of(reader), session.id, "the walrus").finds
    assert [(each.part, each.count) for each in finds] == [
        ("prompt", 1),
        ("reply", 2),
        ("1", 1),
        ("2", 2),
    ]
    assert find(context_of(reader), session.id, "(.*").finds == []


def test_what_is_masked_or_excluded_is_neither_found_nor_quoted_nor_pictured(home):
    session = Claude().user([{"type": "text", "text": "The code is ZOO-4711"}, png(9)]).reply("Yes")
    first, second = home.swept(session.cd("/srv/diary").turn("Dear walrus", "Noted."))
    (attached,) = attachments(context_of(home), session.id).attachments
    home.configure("[sources]\nexclude = diary\n[redaction.patterns]\ncode = ZOO-[0-9]+")
    for text, count in (("The code is", 1), ("4711", 0), ("walrus", 0)):
        assert len(find(context_of(home), session.id, text).finds) == count
    passage = landing(context_of(home), first["key"], "prompt", 0, slice(0, 99)).passage
    assert passage.startswith("The code is [redacted")
    with pytest.raises(NotFoundError):
        landing(context_of(home), second["key"], "prompt", 0, slice(0, 99))
    assert attachments(context_of(home), session.id).attachments == []
    with pytest.raises(NotFoundError):
        attachment(context_of(home), session.id, attached.digest)


def test_an_image_that_codex_writes_before_its_prompt_and_repeats_is_that_turns_alone(home):
    data = png(9)["source"]["data"]
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
    session = Codex().turn("One", "Uno").item("message", role="user", content=[image])
    session.turn("What is this?", "A line.")
    repeated = [{"type": "message", "role": "user", "content": [image]}]
    session.entry("compacted", message="", replacement_history=repeated).turn("Three", "Tres")
    other = Claude().turn("A", "B")
    turns = {each["user_message"]: each["turn"] for each in home.swept(session, other)}
    (attached,) = attachments(context_of(home), session.id).attachments
    assert attached.turn == turns["What is this?"]
    found = attachment(context_of(home), session.id, attached.digest)
    assert (found.data, found.media_type) == (base64.b64decode(data), "image/png")
    with pytest.raises(NotFoundError):
        attachment(context_of(home), other.id, attached.digest)


def test_a_session_with_a_hidden_part_gives_no_image(home):
    image = {
        "type": "input_image",
        "image_url": f"data:image/png;base64,{png(9)['source']['data']}",
    }
    session = Codex().turn("One", "Uno").cd("/srv/payroll")
    home.swept(session.item("message", role="user", content=[image]).turn("And this?", "A line."))
    (attached,) = attachments(context_of(home), session.id).attachments
    home.configure("[sources]\nexclude = payroll")
    assert attachments(context_of(home), session.id).attachments == []
    with pytest.raises(NotFoundError):
        attachment(context_of(home), session.id, attached.digest)


def test_a_period_lists_no_session_that_was_idle_throughout_it(pair):
    writer, reader = pair
    idle = Claude().turn("Idle", "Begun")
    idle.now = START + 9 * DAY
    active = [
        Claude(at=START + 4 * DAY + timedelta(minutes=n)).turn(f"{n}", "Yes") for n in range(5)
    ]
    writer.swept(idle.turn("Later", "Ended"), *active)
    period = ("2026-03-04T00:00Z", "2026-03-07T00:00Z")
    page = reader.json(
        "sessions", "--since", period[0], "--until", period[1], "--limit", 2, "--offset", 1
    )
    assert (page["total"], [each["title"] for each in page["sessions"]]) == (5, ["3", "2"])
    for criteria, start, titles in ((Criteria("all", *period), 2, "21"), (Criteria(), 4, "10")):
        found = listing(context_of(reader), criteria, 2, 0, active[1].id)
        assert (found.offset, [each.title for each in found.sessions]) == (start, list(titles))


def test_a_days_sessions_are_in_the_order_of_that_day(pair):
    writer, reader = pair
    first, second, third = (
        Claude(at=START + timedelta(minutes=10 * n)).turn(f"{n}", "Yes") for n in (1, 2, 3)
    )
    second.now = START + 9 * DAY
    writer.swept(first, second.turn("Later", "Ended"), third)
    day = Criteria("all", (START - DAY).isoformat(), (START + DAY).isoformat())
    for offset, at, titles in ((0, "", "32"), (2, "", "1"), (0, first.id, "1")):
        found = listing(context_of(reader), day, 2, offset, at)
        assert (found.total, [each.title for each in found.sessions]) == (3, list(titles))


@pytest.mark.parametrize(
    ("tool", "output", "lines"),
    [
        (
            "Read",
            "     9→a\n    10\t\tb\n\nnote",
            [(9, "a"), (10, "\tb"), (None, ""), (None, "note")],
        ),
        ("read", "<path>p</path>\n<content>1:  a", [(None, "<path>p</path>"), (1, " a")]),
        ("view", "1. a\n2. ", [(1, "a"), (2, "")]),
        ("read", "1: a\n2\tb", [(None, "1: a"), (None, "2\tb")]),
    ],
)
def test_only_a_clients_own_numbers_are_taken_off_a_files_lines(tool, output, lines):
    assert [(line.number, line.text) for line in file_lines(tool, output)] == lines


def test_a_zone_is_known_by_the_old_name_that_chromium_gives():
    assert zone_named("Asia/Katmandu") == (ZoneInfo("Asia/Kathmandu"), [])
