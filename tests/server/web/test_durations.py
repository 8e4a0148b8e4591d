"""Lengths of time, as people type them and as a form shows them."""

import pytest

from sqi.server.web.durations import read_duration, spell_duration
from sqi.server.web.field_errors import FieldError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("", None),
        (" 0 ", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1 H 30 min", 5400),
        ('"2 hours"', 7200),
        ("1,5h", 5400),
        ("1.1h", 3960),
        ("0.2s", 1),
        ("3 days", 259200),
    ],
)
def test_usual_spellings_are_read(text, seconds):
    assert read_duration("limit", text) == seconds


@pytest.mark.parametrize("text", ["30", "1h30", "-5m", "5ms", "2 months", "h", "99999d", "1s" * 99])
def test_what_is_unclear_or_too_long_is_refused_at_its_field(text):
    with pytest.raises(FieldError) as refusal:
        read_duration("limit", text)
    assert list(refusal.value.advice_by_field) == ["limit"]


@pytest.mark.parametrize("seconds", [None, 0, 1, 60, 3601, 90061, 2**31 - 1])
def test_what_a_field_shows_is_read_back_exactly(seconds):
    assert read_duration("limit", spell_duration(seconds)) == seconds
