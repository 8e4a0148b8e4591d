import pytest

from sqi.capabilities.hardware import HardwareOverrides, probe_hardware
from sqi.capabilities.probes.gpu_visibility import variables_for
from sqi.documents.settings import load_settings
from sqi.errors import SqiError
from tests.support.hosts.gpus import add_nvidia_entries, models, noted


@pytest.fixture
def probe(image):
    image.write({"/proc/meminfo": "MemTotal: 67108864 kB\n", "/etc/os-release": "ID=rocky\n"})
    return lambda env=None, **overrides: probe_hardware(
        image.host(**(env or {})), image.root, HardwareOverrides(**overrides)
    )


def test_overrides_are_manual_and_the_rest_is_still_detected(probe, image):
    add_nvidia_entries(image, 2)
    found = probe(gpu_count=0, ram_mb=8192)
    assert (found.gpus.value, found.gpus.source) == ((), "manual")
    assert (found.ram_mb.value, found.ram_mb.source) == (8192, "manual")
    assert noted(found.ram_mb, "65536", "/proc/meminfo")
    assert (found.os_id.value, found.os_id.source) == ("rocky", "/etc/os-release")


def test_an_override_silences_its_failed_probe(probe):
    assert probe().cpu_count.problem
    found = probe(cpu_count=3, arch="AMD64", scratch_mb=0, os_id="rhel")
    readings = (found.cpu_count, found.arch, found.scratch_mb, found.os_id)
    assert [reading.value for reading in readings] == [3, "x86_64", 0, "rhel"]
    assert {(reading.source, reading.problem) for reading in readings} == {("manual", "")}


def test_detected_gpus_keep_their_identity(probe, image):
    add_nvidia_entries(image, 2)
    assert models(probe(gpu_count=1).gpus) == ["Card 0"]
    gpus = probe(gpu_vram_mb=100, gpu_vendor="AMD").gpus.value
    assert [(gpu.vram_mb, gpu.vendor, gpu.source) for gpu in gpus] == [(100, "AMD", "manual")] * 2
    assert variables_for(gpus[1:], gpus) == {"CUDA_VISIBLE_DEVICES": "GPU-a1-ffff"}


def test_undetected_gpus_can_be_declared(probe):
    assert models(probe(gpu_model="L4").gpus) == ["L4"]
    assert models(probe({"CUDA_VISIBLE_DEVICES": ""}, gpu_model="L4").gpus) == []
    gpus = probe({"CUDA_VISIBLE_DEVICES": "4,6"}, gpu_count=2).gpus.value
    assert {gpu.id: gpu.selector for gpu in gpus} == {"manual-0": "4", "manual-1": "6"}


@pytest.mark.parametrize("name", ["cpu_count", "ram_mb", "gpu_count", "gpu_vram_mb", "scratch_mb"])
@pytest.mark.parametrize("text", ["-1", "64G", "9" * 30])
def test_impossible_numbers_are_refused(name, text):
    with pytest.raises(SqiError, match=name):
        load_settings(HardwareOverrides, file=None, env_prefix="", environ={}, flags={name: text})
