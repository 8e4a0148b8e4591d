import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.capabilities.globs import check_pattern, expand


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
