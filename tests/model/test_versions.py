import itertools

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import make_offer
from sqi.model.profile import Install
from sqi.model.versions import Version, can_be_met, in_range, parse_range, read_version
from tests.support.builders import needs, profile

COMPARISONS = st.sampled_from([">=", ">", "<=", "<", "==", "=", "!="])


def fits(name, wanted, worker):
    requirements = needs(attributes={f"attr.worker.{name}": [wanted]})
    return not find_mismatches(requirements, make_offer(worker))


def spelled(bounds, space=""):
    return ",".join(f"{space}{sign}{space}{'.'.join(map(str, parts))}" for sign, parts in bounds)


@pytest.mark.parametrize(
    ("name", "wanted", "tags", "expected"),
    [
        ("os.version", ">=8.10", ["os_version=8.9"], False),
        ("os.version", ">8.9", ["os_version=8.10"], True),
        ("os.version", ">=22.4", ["os_version=22.04"], True),
        ("os.version", ">=10.0.22000", ["os_version=10.0.22621"], True),
        ("os.version", ">=10.0.22000", ["os_version=10.0.9200"], False),
        ("os.version", ">=0", ["os_version=rolling"], False),
        ("tag.driver", ">=550,<560", ["driver=550.54"], True),
        ("tag.driver", ">=550.100", ["driver=550.54"], False),
        ("tag.nuke", ">15.1v3", ["nuke=15.1v10"], True),
        ("tag.nuke", ">=15.1V3", ["nuke-15.1v2"], False),
        ("tag.maya", ">=2024", ["maya", "maya-2025"], True),
        ("tag.maya", ">=2024", ["Maya-2025=True"], True),
        ("tag.maya", ">=2024", ["maya=", "maya-2025"], False),
        ("tag.maya", ">=2024", ["maya=False", "maya-2025"], False),
        ("tag.maya", ">=2024", ["maya", "maya-2025=false"], False),
        ("tag.maya", ">=2024", ["maya", "maya-usd-2025"], False),
        ("tag.maya", "!=2024", ["maya"], False),
        ("tag.maya-usd", "<1", ["maya-usd-0.25"], True),
        ("tag.houdini", "==20", ["houdini-20.5"], True),
        ("tag.houdini", "!=20", ["houdini-20.5"], False),
        ("tag.houdini", "<=20", ["houdini-20.5"], False),
        ("tag.houdini", "==20.0", ["houdini-20"], True),
        ("tag.houdini", ">=20,<21", ["houdini", "houdini-19.5", "houdini-21.0"], False),
        ("tag.houdini", ">=20,<21", ["houdini-19.5", "houdini-20.0", "houdini-21.0"], True),
    ],
)
def test_a_range_holds_when_one_version_meets_all_its_parts(name, wanted, tags, expected):
    assert fits(name, wanted, profile(*tags)) is expected


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("==15.1v3", True),
        ("==15.1v4", False),
        (">15.1v2", True),
        ("<=15.1", True),
        (">15.1", False),
    ],
)
def test_a_build_counts_only_for_a_bound_that_goes_that_far(wanted, expected):
    installs = {"nuke": (Install("/nuke", "15.1", "15.1v3"),)}
    assert fits("tag.nuke", wanted, profile("nuke", "nuke-15.1", installs=installs)) is expected


def bounds(numbers, most_parts):
    parts = st.lists(numbers, min_size=1, max_size=most_parts).map(tuple)
    return st.lists(st.tuples(COMPARISONS, parts), min_size=1, max_size=4)


@seed(1)
@given(bounds(st.integers(0, 10**9), 5), st.sampled_from(["", " "]))
def test_a_range_parses_to_what_was_written(written, space):
    assert list(parse_range(spelled(written, space))) == written


@seed(2)
@given(st.text("<>=!~,. v019-_a\n\u0663", max_size=12))
def test_any_text_parses_or_is_refused_with_a_cause(text):
    try:
        parsed = parse_range(text)
    except ValueError as error:
        parsed, cause = None, str(error)
    if parsed is None:
        assert any(word in cause for word in ("version", "comma", "start with"))
    else:
        assert len(parsed) == text.count(",") + 1
        assert parse_range(spelled(parsed)) == parsed


@seed(3)
@given(st.lists(st.tuples(*[st.integers(0, 12)] * 3), min_size=2, max_size=2))
def test_versions_order_as_their_numbers_do(pair):
    have, limit = (f"{major}.{minor}v{build}" for major, minor, build in pair)
    assert in_range(read_version(have), f"<{limit}") is (pair[0] < pair[1])
    assert in_range(read_version(have), f">={limit}") is (pair[0] >= pair[1])


@seed(4)
@given(bounds(st.integers(0, 2), 2))
def test_a_range_can_be_met_exactly_when_a_search_finds_a_version(written):
    every = itertools.product(itertools.product(range(4), repeat=3), (1, 2, 3))
    found = any(in_range(Version(parts, depth, ""), spelled(written)) for parts, depth in every)
    assert can_be_met(spelled(written)) is found
