import pytest
from msgspec.structs import replace

from sqi.model.matching.capacity import Usage, allot
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.mismatch import Absent, NotReported, TooLittle, WrongValue
from sqi.model.matching.offer import make_offer
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Requirements, canonical_name
from sqi.model.profile import Tag
from tests.support.builders import needs, profile


def faults(requirements, worker):
    return [type(it) for it in find_mismatches(requirements, make_offer(worker))]


@pytest.mark.parametrize(
    ("name", "any_of", "worker", "expected"),
    [
        ("attr.worker.tag.maya", ["true"], profile("maya"), []),
        ("attr.Tag.MAYA", ["True"], profile("Maya=TRUE"), []),
        ("attr.worker.tag.houdini-20.5", ["true"], profile("houdini-20.5"), []),
        ("attr.worker.tag.maya", ["true"], profile(), [Absent]),
        ("attr.worker.tag.maya", ["true"], profile("maya="), [WrongValue]),
        ("attr.worker.tag.gpu", [""], profile("gpu="), []),
        ("attr.worker.tag.gpu", [""], profile(), [Absent]),
        ("attr.worker.os.family", ["macos"], profile("os=darwin"), []),
        ("attr.worker.os.family", ["darwin"], profile("os=macos"), []),
        ("attr.worker.os.family", ["linux"], profile("os=freebsd"), [WrongValue]),
        ("attr.worker.os.version", ["22.10"], profile("os_version=22.1"), [WrongValue]),
        ("attr.worker.cpu.arch", ["amd64"], profile(arch="x86_64"), []),
        ("attr.worker.os.id", ["rocky"], profile(os_id="rocky"), []),
        ("attr.worker.gpu.vendor", ["nvidia"], profile(vram_mb=[1]), []),
        ("attr.worker.computelocation", ["east"], profile(compute_location="East"), []),
        ("attr.worker.computelocation", [""], profile(), [Absent]),
        ("attr.worker.colour", [""], profile(), [Absent]),
        ("attr.custom.rack", ["b"], profile(attributes={"attr.Custom.rack": ("a", "b")}), []),
    ],
)
def test_attribute(name, any_of, worker, expected):
    assert faults(needs(attributes={canonical_name(name): any_of}), worker) == expected


def test_all_of_needs_every_entry():
    worker = profile(attributes={"attr.custom.plugins": ("a", "b")})
    for wanted, expected in [(("a", "B"), []), (("a", "c"), [WrongValue])]:
        need = AttributeNeed("attr.custom.plugins", all_of=wanted)
        assert faults(Requirements((need,)), worker) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_manual_tag_decides_between_keys_that_differ_in_case(order):
    tags = [("Maya", Tag("", "manual")), ("maya", Tag("true", "builtin:maya"))]
    assert faults(needs("maya"), replace(profile(), tags=dict(tags[::order]))) == [WrongValue]


@pytest.mark.parametrize(
    ("requirements", "worker", "expected"),
    [
        (needs(vcpu=4, memory=16000), profile(), []),
        (needs(vcpu=5, memory=16001), profile(), [TooLittle, TooLittle]),
        (needs(memory=1), profile(ram_mb=0), [NotReported]),
        (needs(gpu=1), profile(), [TooLittle]),
        (needs(gpu=1), profile(vram_mb=[0]), []),
        (needs(gpu_memory=1), profile(vram_mb=[0]), [NotReported]),
        (needs(gpu_memory=20000), profile(vram_mb=[8000, 24000]), []),
        (needs(gpu=2, gpu_memory=20000), profile(vram_mb=[8000, 24000]), [TooLittle]),
        (needs(scratch=2), profile(scratch_mb=2047), [TooLittle]),
        (needs(amounts={"amount.custom.dongle": 1}), profile(), [NotReported]),
    ],
)
def test_amount(requirements, worker, expected):
    assert faults(requirements, worker) == expected


def test_max_caps_the_allotment_and_excludes_no_larger_machine():
    capped = Requirements(
        amounts=(
            AmountNeed("amount.worker.memory", 1000, 2000),
            AmountNeed("amount.worker.gpu", 1, 2),
        )
    )
    offer = make_offer(profile(cpu_count=64, vram_mb=[1, 1, 1]))
    assert not find_mismatches(capped, offer)
    allotment = allot(capped, offer, Usage())
    assert (allotment.cpu_count, allotment.ram_mb, len(allotment.gpu_ids)) == (64, 2000, 2)


def test_fractions_of_a_cpu_add_up_exactly():
    offer, usage = make_offer(profile(cpu_count=3)), Usage()
    for _ in range(30):
        usage.add(allot(needs(vcpu=0.1), offer, usage))
    assert allot(needs(vcpu=0.1), offer, usage) is None
