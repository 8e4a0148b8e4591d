from sqi.backoff import backoff_s


def test_the_pause_doubles_up_to_its_limit():
    assert [backoff_s(count, 1, 5) for count in (0, 1, 2, 3, 10**6)] == [1, 2, 4, 5, 5]


def test_a_first_pause_past_the_limit_is_kept():
    assert backoff_s(0, 600, 300) == backoff_s(9, 600, 300) == 600
