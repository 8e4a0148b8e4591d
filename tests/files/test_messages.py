import pytest

from sqi.model.files.messages import with_submitters_paths


@pytest.mark.parametrize(
    ("root", "text", "expected"),
    [
        ("/w/1", "/w/1/root/a b/c.png is in /w/1/root/d", "/a b/c.png is in /d"),
        ("/w/1", "/w/1/drive-c/a b/c is gone. Use //", "C:\\a b\\c is gone. Use //"),
        ("/w/1", "'/w/1/unc/nas/a/b' and/or", "'\\\\nas\\a\\b' and/or"),
        ("D:\\w", "no D:\\w\\root\\a\\b.png", "no /a/b.png"),
        ("/w/1", "/w/1/rooted/a", "/w/1/rooted/a"),
    ],
)
def test_a_path_in_a_copy_is_spelt_as_the_submitter_does(root, text, expected):
    assert with_submitters_paths(root, text) == expected
