import pytest
from openjd.sessions import PathMappingRule

from sqi.model.catalog import StorageLocation
from sqi.model.paths import (
    Place,
    UnmappedPath,
    ambiguous_roots,
    find_unmapped,
    path_values,
    rules_for,
)
from sqi.model.plan import Parameter
from sqi.worker.execution.runner.scripts.path_mapping import PathMapping

LINUX, WINDOWS = Place("", "linux"), Place("", "windows")


def rules(place, **roots):
    location = StorageLocation(id="1", name="proj", created_at=0, updated_at=0, roots=roots)
    return rules_for([location], place)


def mapped(path, rules):
    """By openjd-sessions, with which the runner must agree."""
    for rule in rules:
        fields = ("source_path_format", "source_path", "destination_path")
        values = (rule.source_form, rule.source, rule.destination)
        theirs = PathMappingRule.from_dict(dict(zip(fields, values, strict=True)))
        is_changed, result = theirs.apply(path=path)
        assert is_changed == rule.covers(path)
        if is_changed:
            assert PathMapping(rules).apply(path) == result
            return result
    assert PathMapping(rules).apply(path) == path
    return None


@pytest.mark.parametrize(
    ("root", "path", "expected"),
    [
        (r"Z:\proj", "z:/PROJ/a.exr", "/mnt/proj/a.exr"),
        (r"Z:\proj", r"Z:\project2\a", None),
        ("Z:/proj/", r"Z:\proj\shot_####", "/mnt/proj/shot_####"),
        ("Z:", r"Z:\a", "/mnt/proj/a"),
        (r"Z:\Ä", r"Z:\ä\a", None),
        (r"\\nas\proj", "//NAS/proj/a", "/mnt/proj/a"),
        (r"\\nas\proj", r"\\nas\other\a", None),
    ],
)
def test_a_windows_path_is_either_mapped_or_flagged(root, path, expected):
    found = rules(LINUX, windows=root, linux="/mnt/proj")
    assert mapped(path, found) == expected
    assert bool(find_unmapped([("Out", path)], found, "POSIX")) == (expected is None)


@pytest.mark.parametrize(
    ("place", "own"),
    [
        (Place("cloud", "linux"), "/cloud"),
        (Place("cloud", "windows"), "Z:/"),
        (Place("office", "macos"), "/Volumes/p"),
        (Place("bucket", "linux"), "/any"),
    ],
)
def test_the_own_root_is_the_most_exact_one_that_the_system_can_use(place, own):
    roots = {"Cloud": "/cloud", "windows": "Z:/", "darwin": "/Volumes/p", "default": "/any"}
    found = rules(place, **roots, bucket="s3://b/p")
    assert {(it.source, it.destination) for it in found} == {
        (root, own) for root in roots.values() if root != own
    }


def test_a_default_root_in_another_form_maps_nothing():
    assert rules(WINDOWS, default="/mnt/proj", macos="/Volumes/proj") == ()


def test_a_path_under_the_own_root_stays():
    found = rules(LINUX, linux="/mnt/proj", cloud="/mnt")
    assert mapped("/mnt/proj/a", found) == mapped("/mnt/a", found) == "/mnt/proj/a"


def test_lists_are_checked_and_only_foreign_paths_are_flagged():
    parameters = {
        "Text": Parameter("STRING", "/a"),
        "Files": Parameter("LIST[PATH]", ["", "a/b", "s3://b/a", "//a/b", "C:/a", "/mnt/a"]),
    }
    assert find_unmapped(path_values(parameters), (), "WINDOWS") == UnmappedPath("Files", "/mnt/a")
    assert find_unmapped(path_values(parameters), (), "POSIX") == UnmappedPath("Files", "C:/a")


@pytest.mark.parametrize(
    ("other", "is_ambiguous"),
    [
        ({"windows": "z:/PROJ/", "linux": "/mnt/other"}, True),
        ({"windows": r"Z:\proj", "linux": "/mnt/proj/"}, False),
        ({"windows": r"Z:\proj\tex", "linux": "/mnt/tex"}, False),
        ({"windows": r"Z:\proj"}, False),
    ],
)
def test_a_root_that_two_locations_map_differently_is_flagged(other, is_ambiguous):
    roots = {"a": {"windows": r"Z:\proj", "linux": "/mnt/proj"}, "b": other}
    locations = [
        StorageLocation(id=name, name=name, created_at=0, updated_at=0, roots=its)
        for name, its in roots.items()
    ]
    unmapped = find_unmapped([("Out", r"Z:\proj\tex\a")], rules_for(locations, LINUX), "POSIX")
    assert bool(unmapped) == bool(ambiguous_roots(roots)) == is_ambiguous
    if is_ambiguous:
        assert "locations a and b map to different places" in unmapped.describe("w", "linux")


@pytest.mark.parametrize(
    ("path", "left_root"),
    [
        (r"Z:\proj\..\other\a", r"Z:\proj"),
        ("Z:/proj/a/../../proj/b", r"Z:\proj"),
        ("/Volumes/p/../a", "/Volumes/p"),
        (r"Z:\proj\a\..\b", None),
        (r"Z:\proj\..a", None),
        ("/mnt/proj/../a", None),
    ],
)
def test_a_path_that_climbs_out_of_its_root_is_flagged(path, left_root):
    found = rules(LINUX, windows=r"Z:\proj", linux="/mnt/proj", macos="/Volumes/p")
    unmapped = find_unmapped([("Out", path)], found, "POSIX")
    assert (unmapped and unmapped.left_root) == left_root
