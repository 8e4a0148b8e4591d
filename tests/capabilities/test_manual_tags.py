import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.capabilities.manual import ManualTag, parse_manual_tags
from sqi.model.profile import Gpu
from sqi.worker.config import WorkerConfig
from sqi.worker.profile import profile_from_scan


@pytest.fixture
def with_maya(image):
    image.install("/usr/autodesk/maya2025/bin/maya")
    image.write({"/etc/os-release": "VERSION_ID=12"})
    return image


def test_entries_split_at_the_first_equals_sign(with_maya):
    manual = ["gpu", "a=b=c", "empty=", "=true", " Pool = Night ", "x=1", "x=2", "os=freebsd"]
    tags = with_maya.scan(manual=manual).tags
    assert {key: tag.value for key, tag in tags.items() if tag.source == "manual"} == {
        "gpu": "",
        "a": "b=c",
        "empty": "",
        "Pool": "Night",
        "x": "2",
        "os": "freebsd",
    }


@given(st.text("ab-. é").filter(str.strip), st.text("ab=, é"))
def test_any_key_and_value_read_back_trimmed(key, value):
    assert parse_manual_tags([f"{key}={value}"]) == [ManualTag(key.strip(), value.strip(), False)]


@given(st.lists(st.text("aB= \t,é")))
def test_any_entries_give_tags_that_survive_being_written_back(entries):
    tags = parse_manual_tags(entries)
    assert all(tag.key and "=" not in tag.key for tag in tags)
    assert len(tags) == sum(entry.strip()[:1] not in ("", "=") for entry in entries)
    assert parse_manual_tags(t.key if t.bare else f"{t.key}={t.value}" for t in tags) == tags


@pytest.mark.parametrize(
    ("entry", "advice"),
    [("maya", "'maya=true'"), ("Maya", "'Maya=true'"), ("os_version", "'os_version=12'")],
)
def test_bare_entry_that_clears_a_detected_value_warns(with_maya, entry, advice):
    found = with_maya.scan(manual=[entry])
    assert found.tags[entry] == ("", "manual")
    assert any(advice in warning for warning in found.warnings)


def test_clearing_on_purpose_is_quiet_and_leaves_the_version_tag(with_maya):
    found = with_maya.scan(manual=["maya=", "highram"])
    assert (found.tags["maya"].value, found.tags["maya-2025"].value) == ("", "true")
    assert found.warnings == with_maya.scan().warnings


def test_keys_that_differ_in_case_are_both_kept(with_maya):
    tags = with_maya.scan(manual=["Maya="]).tags
    assert (tags["maya"], tags["Maya"]) == (("true", "builtin:maya"), ("", "manual"))


@pytest.mark.parametrize(
    ("entries", "count"),
    [(["gpu"], 1), (["GPU=True"], 1), (["gpu=false"], 0), (["gpu", "GPU=no"], 0), ([], 0)],
)
def test_manual_gpu_counts_as_one_of_unknown_memory(image, entries, count):
    profile = profile_from_scan(WorkerConfig(), image.scan(manual=entries))
    assert [gpu.vram_mb for gpu in profile.gpus] == [0] * count


def test_manual_tags_leave_detected_hardware_alone(image):
    image.write({"/proc/driver/nvidia/gpus/a/information": "Model: A40"})
    profile = profile_from_scan(WorkerConfig(), image.scan(manual=["gpu", "cpu_count=99"]))
    assert (profile.gpus, profile.cpu_count) == ((Gpu("a", "NVIDIA", "A40"),), 1)
