from datetime import UTC, datetime, timedelta

import pytest

from sqi.server.web.wording import from_now, sentence, time_left


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (None, ""),
        (0, "overdue"),
        (59, "< 1 min left"),
        (449, "7 min left"),
        (3590, "1 h 0 min left"),
        (3 * 86400, "3 days left"),
    ],
)
def test_time_left_is_as_coarse_as_the_estimate(seconds, text):
    assert time_left(seconds) == text


@pytest.mark.parametrize(
    ("hours", "text"),
    [(7 * 24, "in 7 days"), (24, "in 24 h"), (2, "in 2 h"), (-71, "2 days ago")],
)
def test_a_time_to_come_is_rounded_and_a_past_one_is_cut(hours, text):
    assert from_now(datetime.now(UTC) + timedelta(hours=hours, seconds=-5)) == text


def test_backticks_become_code_and_markup_stays_text():
    assert sentence("run `sqi <b>` on <i>a ` b") == (
        "Run <code>sqi &lt;b&gt;</code> on &lt;i&gt;a ` b."
    )
