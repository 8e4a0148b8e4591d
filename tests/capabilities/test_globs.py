import fnmatch
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.capabilities.globs import check_pattern, expand, matching_names


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("/d/*", "!1 .hidden a* a1 b1 sub"),
        ("/d/?1", "!1 a1 b1"),
        ("/d/[^a]1", "!1 b1"),
        ("/d/[!a]1", "!1 a1"),
        ("/d/[a-b][0-9]", "a1 b1"),
        (r"/d/a\*", "a*"),
        ("/d/A*", ""),
        ("/*/a2", ""),
        ("/**/a2", ""),
        ("/*/*/a2", "sub/a2"),
        ("~/a1", "a1"),
    ],
)
def test_patterns(image, pattern, names):
    image.install("/d/.hidden", "/d/a1", "/d/b1", "/d/!1", "/d/a*", "/d/sub/a2")
    image.link("/d/c1", "/gone")
    check_pattern(pattern)
    assert expand(image.host(HOME="/d"), pattern) == ([f"/d/{name}" for name in names.split()], [])


@pytest.mark.parametrize("pattern", ["/opt/[a", "/opt/[]", "/opt/[z-a]", r"C:\Tools\x[0-9"])
def test_malformed_patterns_are_refused(pattern):
    with pytest.raises(ValueError, match=r"never closed|backwards"):
        check_pattern(pattern)


@given(
    st.lists(st.sampled_from(["a", "b", ".a", "*", "?", "[ab]", "[^a]"]), min_size=1, max_size=4)
)
def test_patterns_agree_with_fnmatch_where_both_have_the_syntax(image, pieces):
    names = [".a", "a", "a.a", "ab", "abab", "b", "ba"]
    image.install(*names)
    pattern = "".join(pieces)
    expected = [
        f"/{name}" for name in names if fnmatch.fnmatchcase(name, pattern.replace("^", "!"))
    ]
    assert expand(image.host(), f"/{pattern}").paths == expected


@given(st.text("ab*?", max_size=8), st.lists(st.text("ab.", max_size=8)))
def test_any_run_of_stars_agrees_with_fnmatch(pattern, names):
    expected = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
    assert matching_names(pattern, names, ignore_case=False) == expected


@given(st.text(min_size=1))
def test_an_escaped_name_matches_only_itself(name):
    pattern = "".join(f"\\{char}" for char in name)
    assert matching_names(pattern, [name, name + "x", name[1:]], ignore_case=False) == [name]


@given(st.text("ab/*?[]^-\\.~", max_size=10))
def test_any_pattern_is_refused_or_expands_to_paths_that_exist(image, pattern):
    image.install("/a/b", "/b-/a")
    try:
        check_pattern(pattern)
    except ValueError:
        return
    host = image.host()
    paths, problems = expand(host, f"/{pattern}")
    assert not problems
    assert all(os.path.exists(host.local_path(path)) for path in paths)


def test_many_stars_take_no_exponential_time():
    assert matching_names("*a" * 30 + "*b", ["a" * 200], ignore_case=False) == []
