import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.model.ranges import IndexSet

runs = st.lists(st.builds(range, st.integers(0, 40), st.integers(0, 40)), max_size=6)


def members(some_runs):
    return {index for run in some_runs for index in run}


@given(runs, runs)
def test_behaves_as_a_set(first_runs, second_runs):
    first, second = IndexSet(first_runs), IndexSet(second_runs)
    left, right = members(first_runs), members(second_runs)
    for result, expected in [
        (first | second, left | right),
        (first - second, left - right),
        (first & second, left & right),
        (first, left),
    ]:
        assert list(result) == sorted(expected)
        assert len(result) == len(expected)
        assert {index for index in range(42) if index in result} == expected
        assert result == IndexSet.of(*expected) == IndexSet.parse(str(result))


@given(runs, st.integers(0, 45), st.integers(0, 45))
def test_window_is_a_slice(some_runs, offset, limit):
    expected = sorted(members(some_runs))[offset : offset + limit]
    assert IndexSet(some_runs).window(offset, limit) == expected


def test_size_follows_gaps_not_count():
    tasks = IndexSet([range(10**9)])
    tasks.discard(5)
    tasks.discard(7)
    assert str(tasks) == "0-4,6,8-999999999"
    assert tasks.window(10**9 - 4, 5) == [999999998, 999999999]


_scattered = st.sets(st.integers(0, 120), min_size=20)


@given(_scattered, _scattered | st.just(set()))
def test_sets_of_many_runs_combine_like_plain_sets(many, other):
    for one, two in ((many, other), (other, many)):
        for combine in (operator.or_, operator.sub, operator.and_):
            combined = combine(IndexSet.of(*one), IndexSet.of(*two))
            assert combined == IndexSet.of(*combine(one, two))
            assert len(combined) == len(combine(one, two))


@pytest.mark.parametrize(
    "indices", [[], [0], [7, 3, 4, 9, 8], [5, 5, 1], [9, -2, 5, 5, 1, 30, 8, 7, -1, 2]]
)
def test_many_indices_in_any_order_make_the_same_set(indices):
    made = IndexSet.of(*indices)
    assert (made, len(made)) == (IndexSet(range(it, it + 1) for it in indices), len(set(indices)))
