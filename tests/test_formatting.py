import pytest

from sqi.formatting import duration, file_size, rough_duration, some_of


@pytest.mark.parametrize(
    ("seconds", "on_a_page", "in_a_column"),
    [
        (2.54, "2.5 s", "3s"),
        (12, "12 s", "12s"),
        (59.6, "1 min 0 s", "1m 00s"),
        (3900, "1 h 5 min", "1h 05m"),
        (30 * 3600, "30 h 0 min", "1d 6h"),
        (75 * 3600, "3 days", "3d 3h"),
    ],
)
def test_a_duration_has_its_two_largest_units(seconds, on_a_page, in_a_column):
    assert (duration(seconds), duration(seconds, compact=True)) == (on_a_page, in_a_column)


@pytest.mark.parametrize(
    ("seconds", "on_a_page", "in_a_column"),
    [(119, "1 min", "1m"), (47 * 3600, "47 h", "1d"), (75 * 3600, "3 days", "3d")],
)
def test_a_rough_duration_has_its_largest_unit(seconds, on_a_page, in_a_column):
    assert rough_duration(seconds) == on_a_page
    assert rough_duration(seconds, compact=True) == in_a_column


def test_a_list_that_is_cut_says_how_many_more_there_are():
    assert some_of(["a", "b", "c"]) == "a, b, c"
    assert some_of(["a", "b", "c", "d"]) == "a, b, c and 1 more"
    assert some_of(["a", "b", "c", "d"], total=5000) == "a, b, c and 4,997 more"


def test_a_file_size_takes_the_largest_unit_that_it_fills():
    sizes = [0, 1023, 1024, 2**20 - 1, 5 * 2**50]
    expected = ["0 B", "1,023 B", "1.0 KiB", "1.0 MiB", "5,120.0 TiB"]
    assert list(map(file_size, sizes)) == expected
