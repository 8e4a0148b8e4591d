"""The periods of the usage totals, how a report's time is read, and its CSV."""

import csv
import io
from collections import Counter

import pytest

from sqi.errors import BadRequestError
from sqi.model.usage.periods import place_of, share_out
from sqi.model.usage.query import parse_keys, parse_query
from sqi.protocol.usage import FIGURES, UsageReport, UsageRow
from tests.support.time_zones import KATHMANDU, NEW_YORK, SANTIAGO, at, time_zone


@pytest.mark.parametrize(
    ("zone", "start", "end", "hours"),
    [
        (KATHMANDU, "2027-03-01 23:00", "2027-03-02 03:00", [1, 3]),
        (KATHMANDU, "2027-03-01 23:30", "2027-03-06 00:00", [0.5, 24, 24, 24, 24]),
        (NEW_YORK, "2027-03-13 22:00", "2027-03-15 01:00", [2, 23, 1]),
        (NEW_YORK, "2027-11-06 22:00", "2027-11-11 01:00", [2, 25, 24, 24, 24, 1]),
        (SANTIAGO, "2027-09-04 22:00", "2027-09-06 01:00", [2, 23, 1]),
        (SANTIAGO, "2027-04-02 22:00", "2027-04-04 01:00", [2, 25, 1]),
    ],
)
def test_span_is_shared_out_among_the_local_days(zone, start, end, hours):
    with time_zone(zone):
        hours_by_day = Counter()
        for _, period, share in share_out(at(start), at(end), at(end)):
            hours_by_day[place_of(period).day] += share * (at(end) - at(start)) / 3600
    assert min(hours_by_day) == start[:10]
    assert [hours_by_day[day] for day in sorted(hours_by_day)] == pytest.approx(hours)


@pytest.mark.parametrize("length_s", [-50, 0, 1e-6, 0.002, 300, 14 * 86400])
@pytest.mark.parametrize("end", [1.8e9, 1.8e9 + 1e-4, 1.8e9 + 17.3])
def test_any_span_is_shared_out_whole_among_few_periods(length_s, end):
    shares = [share for _, _, share in share_out(end - length_s, end, end)]
    assert sum(shares) == pytest.approx(1)
    assert len(shares) < 100


@pytest.mark.parametrize(
    ("since", "until", "start", "end"),
    [
        ("1h", "", "2027-03-10 13:35", None),
        ("2h", "1h", "2027-03-10 12:35", "2027-03-10 13:35"),
        ("3h", "now", "2027-03-10 11:00", None),
        ("2d", "", "2027-03-08 14:00", None),
        ("7d", "", "2027-03-03 00:00", None),
        ("1 week", "", "2027-03-03 00:00", None),
        ("", "", "2027-03-03 00:00", None),
        (" Today ", "", "2027-03-10 00:00", None),
        ("yesterday", "yesterday", "2027-03-09 00:00", "2027-03-10 00:00"),
        ("2027-02-01", "2027-02-28", "2027-02-01 00:00", "2027-03-01 00:00"),
        ("2027-03-10 09:20", "", "2027-03-10 09:00", None),
        ("2027-03-10T08:00Z", "", "2027-03-10 13:45", None),
        ("all", "", None, None),
        ("999999999999d", "", "1970-01-03 00:00", None),
    ],
)
def test_times_are_rounded_back_and_days_are_whole(since, until, start, end):
    with time_zone(KATHMANDU):
        query = parse_query([], since, until, at("2027-03-10 14:37:20"))
        assert (query.since, query.until) == (start and at(start), end and at(end))


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("7", "", "since: '7' is no time; write a duration such as 1h or 7d, a date"),
        ("3M", "", "is no time"),
        ("2027-02-30", "", "is no time"),
        ("0001-01-01", "", "is no time"),
        ("1h", "9999-12-31", "until: '9999-12-31' is no time"),
        ("2028-01-01", "", "in the future"),
        ("", "2027-01-31", "no time after since, which is '7d'"),
    ],
)
def test_bad_time_is_refused(since, until, message):
    with pytest.raises(BadRequestError, match=message):
        parse_query([], since, until, at("2027-03-10 14:37"))


def test_keys_are_read_however_they_are_typed():
    assert parse_keys(["Workers, day,", " project", "DAY"]) == ("worker", "day", "project")
    assert parse_keys([" , "]) == ("project", "owner")
    with pytest.raises(BadRequestError, match="by 'user'; choose among project, owner, queue"):
        parse_keys(["day,user"])


def csv_of(*names):
    figures = dict.fromkeys(FIGURES, 1.5) | {"cpu_seconds": None}
    items = [UsageRow(project=name, **figures) for name in names]
    return UsageReport(
        since=None, until=None, time_zone="", by=["project"], items=items, total=items[0]
    ).to_csv()


def read_csv(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


def test_names_survive_csv():
    names = ['a, "b"', "two\r\nlines\n", "a\rb", "映画 فيلم 🎬", " padded ", "a=b", "it's", "a;b"]
    heading, *rows = read_csv(csv_of(*names))
    assert heading == ["project", *FIGURES]
    assert [row[0] for row in rows] == names
    assert rows[0][1:3] == ["", "1.5"], "unknown is not zero"


def test_name_that_looks_like_a_formula_stays_text():
    names = ['=HYPERLINK("a","b")', "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1", "\uff1d1"]
    assert [row[0] for row in read_csv(csv_of(*names))[1:]] == [f"'{it}" for it in names]
    for delimiter in ";\t":
        assert len(read_csv(csv_of(f"a{delimiter}=1"), delimiter=delimiter)[1]) == 1
