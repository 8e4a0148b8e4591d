"""Inside a Slurm job that no cgroup confines, only the allocation is detected."""

from pathlib import Path

import pytest

from sqi.capabilities.hardware import HardwareOverrides, probe_hardware
from tests.support.hosts.gpus import add_nvidia_entries, add_pci, models, noted


@pytest.fixture
def node(image, monkeypatch):
    """64 CPUs, 256,000 MiB, four cards and the processor's own GPU."""
    image.write({"/proc/meminfo": f"MemTotal: {256_000 * 1024} kB\n"})
    add_nvidia_entries(image, 4)
    add_pci(image, "0000:00:02.0", "8086:a780", "i915")

    def detect(variables, job_id="7", **overrides):
        environ = dict(pair.split("=") for pair in variables.split())
        host = image.host(SLURM_JOB_ID=job_id, **environ)
        monkeypatch.setattr(host, "usable_cpu_count", lambda: 64)
        return probe_hardware(host, Path(), HardwareOverrides(**overrides))

    return detect


@pytest.mark.parametrize(
    ("variables", "count", "source"),
    [
        ("SLURM_CPUS_ON_NODE=8", 8, "SLURM_CPUS_ON_NODE"),
        ("SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2", 2, "SLURM_CPUS_PER_TASK"),
        ("SLURM_CPUS_ON_NODE=128 SLURM_CPUS_PER_TASK=many", 64, "the process's CPU list"),
        (
            "SLURM_CPUS_ON_NODE=12 SLURM_STEP_TASKS_PER_NODE=2(x3),4 SLURM_NODEID=3",
            3,
            "SLURM_CPUS_ON_NODE over SLURM_STEP_TASKS_PER_NODE",
        ),
        (
            "SLURM_CPUS_ON_NODE=12 SLURM_STEP_TASKS_PER_NODE=1(x3),4 SLURM_NODEID=2",
            12,
            "SLURM_CPUS_ON_NODE",
        ),
    ],
)
def test_cpus(node, variables, count, source):
    found = node(variables).cpu_count
    assert (found.value, found.source) == (count, source)


@pytest.mark.parametrize(
    ("variables", "size_mb", "source"),
    [
        ("SLURM_MEM_PER_NODE=4000", 4000, "SLURM_MEM_PER_NODE"),
        ("SLURM_MEM_PER_NODE=0", 256_000, "/proc/meminfo"),
        (
            "SLURM_MEM_PER_CPU=500 SLURM_CPUS_ON_NODE=6",
            3000,
            "SLURM_MEM_PER_CPU times SLURM_CPUS_ON_NODE",
        ),
        (
            "SLURM_MEM_PER_GPU=900 SLURM_JOB_GPUS=1,2",
            1800,
            "SLURM_MEM_PER_GPU times SLURM_JOB_GPUS",
        ),
    ],
)
def test_memory(node, variables, size_mb, source):
    found = node(variables).ram_mb
    assert (found.value, found.source) == (size_mb, source)


@pytest.mark.parametrize(
    ("variables", "cards", "source"),
    [
        ("", [], "a Slurm job without"),
        ("CUDA_VISIBLE_DEVICES=0,1", [], "a Slurm job without"),
        ("SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,3", [1, 3], "SLURM_JOB_GPUS"),
        ("SLURM_JOB_GPUS=1,3", [1, 3], "SLURM_JOB_GPUS"),
        ("SLURM_JOB_GPUS=2 CUDA_VISIBLE_DEVICES=0,1,2,3", [2], "SLURM_JOB_GPUS"),
        ("SLURM_JOB_GPUS=1,3 SLURM_STEP_GPUS=3", [3], "SLURM_STEP_GPUS"),
        ("SLURM_GPUS_ON_NODE=2", [0, 1], "SLURM_GPUS_ON_NODE"),
        ("SLURM_SHARDS_ON_NODE=3 CUDA_VISIBLE_DEVICES=2", [2], "SLURM_SHARDS_ON_NODE"),
    ],
)
def test_gpus(node, variables, cards, source):
    found = node(variables).gpus
    assert models(found) == [f"Card {card}" for card in cards]
    assert source in found.source
    assert found.withholds_more


def test_global_numbers_are_not_applied_to_the_cards_that_a_cgroup_leaves(node, image):
    image.write({"/dev/nvidiactl": "", "/dev/nvidia1": "", "/dev/nvidia3": ""})
    found = node("SLURM_JOB_GPUS=1,3").gpus
    assert models(found) == ["Card 1", "Card 3"]
    assert noted(found, "8086:a780", "not allocated, by SLURM_JOB_GPUS")


def test_amd_cards_go_by_rocr_visible_devices(node, image):
    for number in (5, 6):
        add_pci(image, f"0000:0{number}:00.0", "1002:744c", "amdgpu")
    found = node("SLURM_JOB_GPUS=1 ROCR_VISIBLE_DEVICES=1").gpus
    assert [gpu.id for gpu in found.value] == ["0000:06:00.0"]


def test_outside_a_job_the_variables_mean_nothing(node):
    found = node("SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_NODE=100", job_id="")
    assert (found.cpu_count.value, found.ram_mb.value, len(found.gpus.value)) == (64, 256_000, 5)
    assert not found.gpus.withholds_more


def test_only_a_count_declares_a_gpu_that_slurm_has_not_given(node):
    assert not node("", gpu_vram_mb=8000).gpus.value
    declared = node("", gpu_count=1).gpus
    assert (len(declared.value), declared.withholds_more) == (1, False)


@pytest.mark.parametrize(("count", "withholds"), [(0, True), (2, True), (5, False)])
def test_a_count_below_the_machines_withholds_the_rest(node, count, withholds):
    assert node("", job_id="", gpu_count=count).gpus.withholds_more is withholds
