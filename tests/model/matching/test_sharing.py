"""The shares into which a worker is divided."""

import itertools

import pytest
from msgspec.structs import replace

from sqi.model.matching.capacity import Usage, allot
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import make_offer
from sqi.model.matching.requirements import GPU, GPU_MEMORY_MIB, MEMORY_MIB, Sharing
from sqi.model.step_usage import more_than, rounded_down
from tests.support.builders import needs, profile


def fill(offer, sharing, amounts=None):
    requirements, allotments = replace(needs(amounts=amounts), sharing=sharing), []
    while allotment := allot(requirements, offer, Usage.of(allotments)):
        allotments.append(allotment)
    return allotments


def worker(cpu_count=8, ram_mb=16000, vram_mb=()):
    return make_offer(profile(cpu_count=cpu_count, ram_mb=ram_mb, vram_mb=vram_mb))


@pytest.mark.parametrize(
    ("sharing", "amounts", "count", "cpu_count", "ram_mb"),
    [
        (Sharing(task_count=2), None, 2, 4, 8000),
        (Sharing(task_count=3), None, 3, 2, 5333),
        (Sharing(task_count=20), None, 20, 1, 800),
        (Sharing(task_count=4), {MEMORY_MIB: 6000}, 2, 4, 8000),
        (Sharing(task_count=4, memory_mb=5000), None, 3, 2, 5333),
        (Sharing(core_count=1), None, 8, 1, 2000),
        (Sharing(core_count=3), None, 2, 4, 8000),
    ],
)
def test_cores_and_memory_are_divided_equally(sharing, amounts, count, cpu_count, ram_mb):
    shares = [(it.cpu_count, it.ram_mb, it.whole_worker) for it in fill(worker(), sharing, amounts)]
    assert shares == [(cpu_count, ram_mb, False)] * count


@pytest.mark.parametrize(
    "sharing",
    [Sharing(core_count=5), Sharing(core_count=9), Sharing(task_count=4, memory_mb=99999)],
)
def test_a_worker_with_room_for_one_is_taken_whole(sharing):
    assert fill(worker(), sharing) == fill(worker(), None)


@pytest.mark.parametrize(
    ("vram_mb", "sharing", "amounts", "gpus"),
    [
        ([8000] * 4, Sharing(task_count=2), {GPU: 1}, [(0, 1), (2, 3)]),
        ([8000] * 2, Sharing(task_count=4), {GPU: 1}, [(0,), (1,), (0,), (1,)]),
        ([8000], Sharing(task_count=2), {GPU: 1}, [(0,), (0,)]),
        ([8000], Sharing(task_count=2), None, [(0,), (0,)]),
        ([8000], Sharing(task_count=4), {GPU_MEMORY_MIB: 3000}, [(0,), (0,)]),
        ([2000, 8000], Sharing(task_count=2), {GPU_MEMORY_MIB: 3000}, [(1,), (1,)]),
        ([8000], Sharing(core_count=1, gpu_memory_mb=5000), {GPU: 1}, [(0,)]),
        ([8000] * 2, Sharing(core_count=1, tasks_per_gpu=1), {GPU: 1}, [(0,), (1,)]),
    ],
)
def test_gpus_are_shared_only_if_there_are_too_few(vram_mb, sharing, amounts, gpus):
    offer = worker(vram_mb=vram_mb)
    ids = [gpu.id for gpu in offer.gpus]
    assert [tuple(map(ids.index, it.gpu_ids)) for it in fill(offer, sharing, amounts)] == gpus


def test_a_task_that_states_its_gpu_gets_none_that_is_shared():
    offer = worker(vram_mb=[8000])
    usage = Usage.of(fill(offer, Sharing(task_count=2))[:1])
    assert allot(needs(amounts={"amount.worker.vcpu": 1, GPU: 1}), offer, usage) is None


def test_every_worker_that_matches_takes_a_task_and_is_never_oversubscribed():
    sizes = itertools.product((1, 3, 8), (0, 1000), range(4), (2, 3, 7, 49), range(3))
    for cpu_count, ram_mb, gpu_count, task_count, wanted_gpus in sizes:
        offer, amounts = worker(cpu_count, ram_mb, [8000] * gpu_count), {GPU: wanted_gpus}
        if find_mismatches(needs(amounts=amounts), offer):
            continue
        allotments = fill(offer, Sharing(task_count=task_count), amounts)
        usage = Usage.of(allotments)
        assert len(allotments) == task_count
        assert all(len(it.gpu_ids) >= wanted_gpus for it in allotments)
        assert all(it <= offer.amounts[name] + 1e-6 for name, it in usage.reserved.items())
        assert all(it <= 1 + 1e-6 for it in usage.gpu_shares.values())


def test_figures_are_few_and_near():
    sizes_mb = range(64, 2**20, 61)
    assert len(set(map(rounded_down, sizes_mb))) <= 8 * 14
    assert all(it * 8 / 9 < rounded_down(it) <= it < more_than(it) < it * 1.2 for it in sizes_mb)
