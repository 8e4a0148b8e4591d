import pytest

from sqi.server.web.wording import time_left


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
