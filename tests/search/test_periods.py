"""What `--since` and `--until` mean, and how times are shown, away from Greenwich."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq import times
from khipumaq.app import searching
from khipumaq.app.context import Context
from khipumaq.errors import UsageError
from khipumaq.search.filters import Criteria
from khipumaq.search.periods import read_bounds
from tests.support.transcripts import Claude

# In Los Angeles it is 19:00 on Wednesday the 11th, and the clocks went forward on Sunday the 8th.
NOW = datetime(2026, 3, 12, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def los_angeles(monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")


def hours(since, until):
    return [ts.removesuffix(":00:00.000Z") for ts in read_bounds(since, until, NOW)]


@pytest.mark.parametrize(
    ("names", "start", "end"),
    [
        ("today|wednesday|Wed|this wednesday", "2026-03-11T07", "2026-03-12T07"),
        ("yesterday|tues", "2026-03-10T07", "2026-03-11T07"),
        ("monday|last monday| LAST  Monday ", "2026-03-09T07", "2026-03-10T07"),
        ("sunday|2026-03-08|20260308|8 march|Mar 8, 2026", "2026-03-08T08", "2026-03-09T07"),
        ("last wednesday", "2026-03-04T08", "2026-03-05T08"),
        ("thursday|thurs", "2026-03-05T08", "2026-03-06T08"),
        ("this friday", "2026-03-13T07", "2026-03-14T07"),
        ("this week", "2026-03-09T07", "2026-03-16T07"),
        ("last week|last-week|last_week", "2026-03-02T08", "2026-03-09T07"),
        ("this month|2026-03|march|march 2026", "2026-03-01T08", "2026-04-01T07"),
        ("last month", "2026-02-01T08", "2026-03-01T08"),
        ("april", "2025-04-01T07", "2025-05-01T07"),
        ("this year|2026", "2026-01-01T08", "2027-01-01T08"),
        ("last year", "2025-01-01T08", "2026-01-01T08"),
        ("7d|7 days|last 7 days|past week|a week ago", "2026-03-05T02", "2026-03-05T02"),
        ("now", "2026-03-12T02", "2026-03-12T02"),
        ("2026-03-01T14:00|2026-03-01 14:00|2026-03-01T22:00Z", "2026-03-01T22", "2026-03-01T22"),
        ("2025-11-02T01:00", "2025-11-02T08", "2025-11-02T08"),
    ],
)
def test_since_is_the_start_of_what_it_names_and_until_the_end(names, start, end):
    for name in names.split("|"):
        assert (hours(name, None), hours(None, name)) == ([start, ""], ["", end])


def test_until_a_weekday_is_the_coming_one_only_if_the_last_is_too_early():
    assert hours("monday", "friday") == ["2026-03-09T07", "2026-03-14T07"]
    assert hours("thursday", "friday") == ["2026-03-05T08", "2026-03-07T08"]
    with pytest.raises(UsageError, match=r"\(2026-03-09 00:00\) is not before .*2026-03-07 00:00"):
        hours("monday", "last friday")


@pytest.mark.parametrize("text", ["next week", "last", "30 february", "mo", "every monday"])
def test_what_names_no_time_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="monday, last week"):
        hours(text, None)


WORDS = "last this past a 0 31 99999 0001 9999 - -01 T23:59 Z fri week years ago may ٣ \ud800"
TEXTS = st.lists(st.sampled_from([*WORDS.split(), " ", " "]), max_size=5).map("".join) | st.text()


@given(TEXTS, TEXTS)
def test_any_text_gives_stored_times_in_order_or_is_wrong_usage(since, until):
    with suppress(UsageError):
        bounds = [ts for ts in read_bounds(since, until, NOW) if ts]
        assert bounds == sorted(set(map(times.read_time, bounds)))


def test_text_is_local_and_json_is_utc(home):
    evening = Claude(at=NOW).user("walrus").bash("make", "Error: no tusks", failed=True)
    (episode,) = home.swept(evening.bash("touch tusks").bash("make").reply("Done."))
    assert episode["ts"].startswith("2026-03-12T02:00")
    for command in (("search", "walrus"), ("recall", episode["key"]), ("show", evening.id)):
        assert "2026-03-11 19:00" in home.run(*command).stdout
    for command in (("sessions",), ("seen-error", "Error: no tusks")):
        assert "2026-03-11" in home.run(*command).stdout
    for day, total in (("2026-03-11", 1), ("2026-03-12", 0)):
        assert home.search("walrus", "--since", day, "--until", day)["total"] == total


def test_a_day_that_a_query_names_is_local(home):
    # Local yesterday is the 10th, and the bonus begins a day before it.
    edge = datetime(2026, 3, 9, 7, tzinfo=UTC)
    home.swept(
        Claude(at=edge + timedelta(hours=1)).turn("walrus", "Inside, with some more words."),
        Claude(at=edge - timedelta(hours=1)).turn("walrus walrus", "Outside."),
    )
    context = Context(home.env, clock=lambda: NOW)
    for query, hour in (("walrus", "06"), ("walrus yesterday", "08")):
        assert searching.search(context, query, Criteria()).hits[0].ts[11:13] == hour
