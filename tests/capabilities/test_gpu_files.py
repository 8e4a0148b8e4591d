"""GPUs on Linux, from synthetic /sys, /proc and /dev trees."""

import pytest

from sqi.capabilities.probes.gpu import GpuDevice, probe_gpus
from sqi.capabilities.probes.gpu_visibility import variables_for
from tests.support.hosts.gpus import PCI, RunningImage, add_nvidia_entries, add_pci, models, noted

GIB = 2**30


def test_nvidia_cards_have_unknown_memory_and_excluded_ones_are_left_out(image):
    add_nvidia_entries(image, 3, excluded=[1])
    found = probe_gpus(image.host())
    assert [(gpu.id, gpu.vendor, gpu.vram_mb, gpu.selector) for gpu in found.value] == [
        ("0000:01:00.0", "NVIDIA", 0, "GPU-a0-ffff"),
        ("0000:03:00.0", "NVIDIA", 0, "GPU-a2-ffff"),
    ]
    assert noted(found, "Card 1", "excludes")
    assert not found.problem


@pytest.mark.parametrize(
    ("value", "cards"),
    [
        ("2", [2]),
        ("GPU-a1-ffff", [1]),
        ("GPU-a3", [3]),
        ("", []),
        ("-1", []),
        ("GPU-a", []),
        ("NoDevFiles", []),
        ("3, 0,3", [3, 0]),
        ("0,9,1", [0]),
    ],
)
def test_cuda_visible_devices_is_obeyed(image, value, cards):
    add_nvidia_entries(image, 4)
    found = probe_gpus(image.host(CUDA_VISIBLE_DEVICES=value))
    assert models(found) == [f"Card {card}" for card in cards]
    assert sum("hidden by CUDA_VISIBLE_DEVICES" in note for note in found.notes) == 4 - len(cards)


def test_a_container_has_only_the_cards_whose_device_files_it_was_given(image):
    add_nvidia_entries(image, 4, uuids=False)
    image.write({"/dev/nvidiactl": "", "/dev/nvidia2": ""})
    found = probe_gpus(image.host())
    assert models(found) == ["Card 2"]
    assert variables_for(found.value, found.value) == {
        "CUDA_VISIBLE_DEVICES": "0",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }


def test_only_adapters_that_can_compute_are_gpus(image):
    add_pci(image, "0000:01:00.0", "102b:0534", "mgag200")
    add_pci(image, "0000:02:00.0", "10de:20f1", "nvidia", "0x030200")
    add_pci(image, "0000:03:00.0", "1234:1111", "bochs-drm")
    add_pci(image, "0000:04:00.0", "10de:2684", "vfio-pci")
    add_pci(image, "0000:05:00.0", "1002:744c", None)
    add_pci(image, "0000:02:00.1", "10de:22ba", "snd_hda_intel", "0x040300")
    add_pci(image, "0000:06:00.0", "8086:7d1d", "intel_vpu", "0x120000")
    names = "10dd  Other\n\t20f1  Wrong\n10de  NVIDIA\n# note\n\t20f1  GA100 [A100 PCIe 40GB]\n"
    image.write({"/usr/share/misc/pci.ids": "# list\n" + names})
    found = probe_gpus(image.host())
    assert models(found) == ["A100 PCIe 40GB"]
    assert noted(found, "102b:0534", "management chip (Matrox)")
    assert noted(found, "1234:1111", "virtual")
    assert noted(found, "10de:2684", "vfio-pci")
    assert noted(found, "1002:744c", "no driver")


@pytest.mark.parametrize(
    ("ids", "carve_out", "files"),
    [
        ("1002:ffff", GIB // 2, {}),
        ("1002:1586", 32 * GIB, {}),
        ("1002:ffff", 8 * GIB, {"hwmon/hwmon3/in1_label": "vddnb"}),
    ],
)
def test_a_discrete_card_comes_before_an_apu(image, ids, carve_out, files):
    add_pci(image, "0000:01:00.0", ids, "amdgpu", mem_info_vram_total=carve_out, **files)
    add_pci(image, "0000:03:00.0", "1002:744c", "amdgpu", mem_info_vram_total=24 * GIB)
    card, apu = probe_gpus(image.host()).value
    source = f"{PCI}/0000:03:00.0"
    assert card == GpuDevice("0000:03:00.0", "AMD", "1002:744c", 24576, False, source, "1")
    assert (apu.integrated, apu.vram_mb) == (True, 0)


@pytest.mark.parametrize(
    ("variables", "selectors"),
    [
        ({}, {"MI 0": "0", "MI 1": "1", "MI 2": "2"}),
        ({"HIP_VISIBLE_DEVICES": "2"}, {"MI 2": "2"}),
        ({"ROCR_VISIBLE_DEVICES": "GPU-beef1"}, {"MI 1": "0"}),
        ({"ROCR_VISIBLE_DEVICES": "2,0", "HIP_VISIBLE_DEVICES": "1"}, {"MI 0": "1"}),
    ],
)
def test_hip_counts_within_what_rocr_shows(image, variables, selectors):
    for n in range(3):
        files = {"product_name": f"MI {n}", "unique_id": f"beef{n}"}
        add_pci(image, f"0000:0{n}:00.0", "1002:74a5", "amdgpu", "0x120000", **files)
    found = probe_gpus(image.host(**variables))
    assert {gpu.model: gpu.selector for gpu in found.value} == selectors


def test_intel_cards_need_their_render_node(image):
    add_pci(image, "0000:00:02.0", "8086:a780", "i915", **{"drm/renderD128/dev": ""})
    files = {"drm/renderD129/dev": "", "drm/card1/lmem_total_bytes": 16 * GIB}
    add_pci(image, "0000:03:00.0", "8086:56a0", "i915", **files)
    found = probe_gpus(image.host()).value
    assert [(gpu.vram_mb, gpu.integrated) for gpu in found] == [(16384, False), (0, True)]
    assert models(probe_gpus(image.host(ZE_AFFINITY_MASK="0.1"))) == ["8086:56a0"]

    image.write({"/dev/dri/renderD128": ""})
    found = probe_gpus(RunningImage(image.root, "linux", {}))
    assert models(found) == ["8086:a780"]
    assert noted(found, "/dev/dri/renderD129")


def test_garbled_files_cost_only_their_own_values(image):
    add_pci(image, "0000:01:00.0", "zz:", "amdgpu")
    add_pci(image, "0000:02:00.0", "1002:744c", "amdgpu", mem_info_vram_total="N/A")
    assert [(gpu.vendor, gpu.vram_mb) for gpu in probe_gpus(image.host()).value] == [("AMD", 0)]


def test_a_task_sees_its_own_gpus_and_no_other_vendors():
    first, second = (GpuDevice(n, "NVIDIA", selector=f"GPU-{n}") for n in "ab")
    amd, apple = GpuDevice("c", "AMD", selector="0"), GpuDevice("d", "Apple")
    gpus = [first, second, amd]
    cuda, hip = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
    assert variables_for([second, first], gpus) == {cuda: "GPU-b,GPU-a", hip: "-1"}
    assert variables_for([amd], gpus) == {cuda: "", hip: "0"}
    assert variables_for([], gpus) == {cuda: "", hip: "-1"}
    assert variables_for([apple], [apple]) == variables_for([], []) == {}
