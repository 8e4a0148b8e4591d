import msgspec
import pytest

from sqi.model.installs import choose_installs
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import make_offer
from sqi.model.matching.wording import describe_mismatch
from sqi.model.profile import Install, Plugin, WorkerProfile
from tests.support.builders import Bench, needs, profile

MTOA, OLD_MTOA, YETI = (
    Plugin("mtoa", "5.4", "5.4.2"),
    Plugin("mtoa", "5.3", "5.3.5"),
    Plugin("yeti"),
)


def mayas(**plugins):
    """The tags and installs of a machine; `in2024=[MTOA]` is a Maya 2024 with that plug-in."""
    installs = tuple(
        Install(f"/maya{key[2:]}", key[2:], key[2:], plugins=tuple(own))
        for key, own in plugins.items()
    )
    tags = ["maya", *(f"maya-{it.version}" for it in installs)]
    tags += [tag for it in installs for plugin in it.plugins for tag in plugin.tags("maya")]
    return tags, {"maya": installs}


def outcome(wanted, manual=()):
    """The version of Maya that a task gets, or why the worker does not match."""
    tags, installs = mayas(in2023=[OLD_MTOA, YETI], in2024=[MTOA], in2025=[])
    worker = profile(*tags, installs=installs)
    for key, tag in profile(*manual).tags.items():
        worker.tags[key] = msgspec.structs.replace(tag, source="manual")
    pairs = (it.partition(" ") for it in wanted)
    step = needs(attributes={f"attr.worker.tag.{key}": [it or "true"] for key, _, it in pairs})
    if mismatches := find_mismatches(step, make_offer(worker)):
        return " and ".join(map(describe_mismatch, mismatches))
    return choose_installs(step, worker)["maya"].version


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (["maya"], "2025"),
        (["maya", "maya-mtoa"], "2024"),
        (["maya-mtoa"], "2024"),
        (["maya-mtoa-5.3"], "2023"),
        (["maya >=2023", "maya-mtoa <5.4"], "2023"),
        (["maya-mtoa >=5.4.2"], "2024"),
        (["maya-mtoa", "maya-yeti"], "2023"),
        (["maya-2024", "maya-2025", "maya-mtoa"], "2024"),
        (["maya-mtoa >=5.4.3"], "has maya-mtoa 5.3.5, 5.4.2"),
        (["maya-2025", "maya-vray"], "has no tag maya-vray"),
        (["maya-2026", "maya-mtoa"], "has no tag maya-2026"),
        (["maya-2025", "maya-mtoa-5.4"], "has maya-mtoa-5.4 only for maya 2024, not for maya 2025"),
        (
            ["maya >=2025", "maya-mtoa ==5.4"],
            "has maya-mtoa 5.4.2 only for maya 2024, not for maya 2025",
        ),
        (["maya-mtoa-5.4", "maya-yeti"], "has maya-yeti only for maya 2023, not for maya 2024"),
        (
            ["maya", "maya-2024", "maya-2025", "maya-yeti"],
            "has maya-yeti only for maya 2023, not for maya 2024 or maya 2025",
        ),
    ],
)
def test_one_install_meets_the_needs_on_it_and_on_its_plugins(wanted, expected):
    assert outcome(wanted) == expected


@pytest.mark.parametrize(
    ("manual", "wanted", "expected"),
    [
        ("maya-mtoa", ["maya", "maya-mtoa"], "2025"),
        ("maya-mtoa-5.5", ["maya-2025", "maya-mtoa >=5.5"], "2025"),
        ("maya-mtoa=", ["maya-mtoa"], "has the tag maya-mtoa, but with an empty value"),
        ("maya-2024=", ["maya-mtoa"], "2023"),
        ("maya-2023=", ["maya-yeti"], "has maya-yeti, but in no one install that is in service"),
        ("maya=", ["maya-yeti"], "has maya-yeti, but in no one install that is in service"),
        (
            "maya-2026",
            ["maya-2026", "maya-yeti"],
            "has maya-yeti only for maya 2023, not for maya 2026",
        ),
    ],
)
def test_manual_tags_vouch_for_every_install_or_take_one_away(manual, wanted, expected):
    assert outcome(wanted, [manual]) == expected


def test_scheduler_tells_apart_workers_that_have_the_same_tags():
    bench = Bench()
    step = needs("maya-2025", "maya-mtoa-5.4")
    tags, installs = mayas(in2024=[MTOA], in2025=[])
    bench.join("wrong", *tags, installs=installs)
    job = bench.submit("job", (1, step))
    assert not bench.running()
    assert "only for maya 2024, not for maya 2025" in bench.why(job)["nearest_miss"]
    assert "not together" in bench.why(job)["conflict"]
    tags, installs = mayas(in2024=[], in2025=[MTOA])
    bench.join("right", *tags, installs=installs)
    assert (len(bench.running("right")), bench.running("wrong")) == (1, [])


def test_profile_from_before_plugins_loads():
    stored = b'{"name": "w", "installs": {"maya": [{"location": "/m", "version": "2025"}]}}'
    worker = msgspec.json.decode(stored, type=WorkerProfile)
    assert worker.installs["maya"][0].plugins == make_offer(worker).plugins == ()
