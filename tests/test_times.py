"""Local days and times, against the zone database as `zoneinfo` reads it."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from khipumaq import times

# Havana and Santiago change their clocks at midnight, and Lord Howe by half an hour.
ZONES = (
    *("Asia/Kathmandu", "America/Los_Angeles", "Pacific/Kiritimati"),
    *("America/Havana", "America/Santiago", "Australia/Lord_Howe"),
)


@pytest.mark.parametrize("zone", ZONES)
@given(day=st.dates(date(2000, 1, 1), date(2036, 1, 1)))
@example(day=date(2026, 3, 8))
@example(day=date(2026, 4, 5))
@example(day=date(2026, 9, 6))
@example(day=date(2026, 11, 1))
def test_a_day_starts_at_its_first_moment(monkeypatch, zone, day):
    monkeypatch.setenv("TZ", zone)
    start = datetime.fromisoformat(times.start_of(day))
    before = start - timedelta(milliseconds=1)
    assert before.astimezone(ZoneInfo(zone)).date() < start.astimezone(ZoneInfo(zone)).date() == day
    assert times.local_day(times.stamp(before)) < times.local_day(times.stamp(start)) == str(day)
    assert times.today(start) == day


@pytest.mark.parametrize(
    ("zone", "ts", "shown"),
    [
        ("Asia/Kathmandu", "2026-03-01T18:15:00.000Z", "2026-03-02 00:00 UTC+05:45"),
        ("America/New_York", "2026-11-01T05:30:00.000Z", "2026-11-01 01:30 UTC-04:00"),
        ("America/New_York", "2026-11-01T06:30:00.000Z", "2026-11-01 01:30 UTC-05:00"),
        ("Europe/London", "2026-01-01T06:30:00.000Z", "2026-01-01 06:30 UTC"),
        ("Asia/Tokyo", "9999-12-31T23:59:59.000Z", "9999-12-31 23:59 UTC"),
        ("America/Lima", "0001-01-01T00:00:00.000Z", "0001-01-01 00:00 UTC"),
        ("Asia/Tokyo", "", ""),
    ],
)
def test_a_time_is_shown_with_the_offset_of_its_own_day(monkeypatch, zone, ts, shown):
    monkeypatch.setenv("TZ", zone)
    assert (times.local_time(ts, with_zone=True), times.local_time(ts)) == (shown, shown[:16])


def test_a_time_that_has_a_zone_keeps_it(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    moment = datetime(2026, 3, 1, 9, 0, 0, 123000)
    assert times.stamp_local(moment.replace(tzinfo=UTC)) == "2026-03-01T09:00:00.123Z"
    assert times.stamp_local(moment) == "2026-03-01T00:00:00.123Z"
