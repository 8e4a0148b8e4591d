import pytest

from sqi.model.installs import choose_installs
from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.profile import Install, Tag, WorkerProfile

HOUDINI = tuple(
    Install(f"/opt/hfs{full}", full.rpartition(".")[0], full)
    for full in ("20.5.99", "21.0.440", "20.5.445", "19.5.805")
)


def chosen(needs, **manual):
    tags = {f"houdini-{install.version}": Tag("true", "custom") for install in HOUDINI}
    tags["houdini"] = Tag("true", "custom")
    tags |= {key: Tag(value, "manual") for key, value in manual.items()}
    profile = WorkerProfile(name="w", tags=tags, installs={"houdini": HOUDINI})
    wanted = tuple(AttributeNeed(f"attr.worker.tag.{key}", (needs[key],)) for key in needs)
    found = choose_installs(Requirements(wanted), profile)
    return {tag: install.full_version for tag, install in found.items()}


@pytest.mark.parametrize(
    ("needs", "expected"),
    [
        ({}, {}),
        ({"nuke": "true"}, {}),
        ({"houdini": "true"}, {"houdini": "21.0.440"}),
        ({"houdini": ">=20.0,<21"}, {"houdini": "20.5.445"}),
        ({"houdini": ">=20,<20.5.100"}, {"houdini": "20.5.99"}),
        ({"houdini-20.5": "true"}, {"houdini": "20.5.445", "houdini-20.5": "20.5.445"}),
        (
            {"houdini": "true", "houdini-19.5": "true"},
            {"houdini": "19.5.805", "houdini-19.5": "19.5.805"},
        ),
        (
            {"houdini-19.5": "true", "houdini-21.0": "true"},
            {"houdini": "21.0.440", "houdini-19.5": "19.5.805", "houdini-21.0": "21.0.440"},
        ),
    ],
)
def test_newest_matching_install_is_chosen(needs, expected):
    assert chosen(needs) == expected


def test_version_cleared_by_hand_is_passed_over():
    assert chosen({"houdini": "true"}, **{"houdini-21.0": ""}) == {"houdini": "20.5.445"}


def test_no_other_version_stands_in_for_one_that_only_a_manual_tag_vouches_for():
    assert chosen({"houdini-18.5": "true"}, **{"houdini-18.5": "true"}) == {}


def test_the_newer_of_two_versions_that_all_of_asks_for_goes_on_the_path():
    old, new = Install("/old", "2.9"), Install("/new", "3.0")
    worker = WorkerProfile(name="worker", installs={"foo": (old, new)})
    need = AttributeNeed("attr.worker.tag.foo", all_of=("<2.10", ">=3"))
    assert choose_installs(Requirements((need,)), worker) == {"foo": new}
