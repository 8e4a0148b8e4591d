from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.errors import InputError
from sqi.model.frames.frame_runs import common, united, without

runs = st.lists(
    st.builds(
        lambda first, count, step: range(first, first + count * step, step),
        st.integers(-30, 30),
        st.integers(0, 25),
        st.sampled_from([1, 1, 2, 2, 3, 4, 6, 7, -1, -2]),
    ),
    max_size=5,
)


def listed(ordered):
    frames = list(chain(*ordered))
    assert all(ordered)
    assert all(earlier < later for earlier, later in pairwise(frames))
    return frames


@given(runs, runs)
def test_runs_combine_as_sets_do(some, others):
    one, other = set(chain(*some)), set(chain(*others))
    assert listed(united(some + others)) == sorted(one | other)
    assert listed(common(united(some), united(others))) == sorted(one & other)
    assert listed(without(united(some), united(others))) == sorted(one - other)


def test_filling_in_a_long_range_keeps_it_one_run():
    end = 10**12
    fours, twos, ones = (range(1, end + 1, step) for step in (4, 2, 1))
    passes = [fours, *without([twos], [fours]), *without([ones], [twos])]
    assert passes == [fours, range(3, end + 1, 4), range(2, end + 1, 2)]
    assert united(passes) == [ones]
    assert common([twos], [range(0, end, 3)]) == [range(3, end, 6)]


def test_a_pattern_of_too_many_runs_is_refused():
    end = 10**12
    with pytest.raises(InputError, match="separate runs"):
        without([range(end)], [range(0, end, 3)])
    with pytest.raises(InputError, match="separate runs"):
        united([range(0, end, 2), range(0, end, 3)])
