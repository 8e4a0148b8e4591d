from hypothesis import given
from hypothesis import strategies as st

from sqi.model.ranges import IndexSet

indices = st.integers(0, 20)


@given(st.sets(indices), indices, indices)
def test_first_in_is_the_least_member_of_the_run(members, start, stop):
    run = range(start, stop)
    assert IndexSet.of(*members).first_in(run) == min(members & set(run), default=None)


def test_first_in_does_not_walk_the_run():
    assert IndexSet.of(3, 10**15).first_in(range(4, 10**16)) == 10**15
