"""The ctypes calls and their isolation, against stand-in libraries compiled from stand_ins/."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from sqi.capabilities.hardware import HardwareOverrides, probe_hardware
from sqi.capabilities.native import isolation
from sqi.capabilities.probes import gpu_macos, gpu_windows
from sqi.capabilities.probes.gpu import probe_gpus
from sqi.capabilities.real_host import RealHost
from tests.support.farm import wait_until
from tests.support.hosts.gpus import (
    RunningImage,
    add_nvidia_entries,
    compile_stand_in,
    models,
    noted,
)

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="builds Linux libraries"),
]

WSL_NVML = "/usr/lib/wsl/lib/libnvidia-ml.so.1"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    compile_stand_in("nvml", folder / "libnvidia-ml.so.1")
    compile_stand_in("metal", folder / "metal.so")
    return folder


@pytest.fixture(autouse=True)
def starts(monkeypatch, tmp_path):
    """Gives the ids of the processes that have started NVML."""
    log = tmp_path / "nvml.log"
    log.touch()
    monkeypatch.setenv("STAND_IN_NVML_LOG", str(log))
    monkeypatch.setattr(isolation, "_queries", {})
    monkeypatch.setattr(isolation, "DEADLINE_S", 60)
    return lambda: list(map(int, log.read_text().split()))


@pytest.fixture
def nvml(image, built, monkeypatch):
    def host_with(cards, system="linux", path=WSL_NVML, **environ):
        monkeypatch.setenv("STAND_IN_NVML", cards)
        image.place(path).write_bytes((built / "libnvidia-ml.so.1").read_bytes())
        return RunningImage(image.root, system, environ)

    return host_with


def test_nvml_alone_is_enough_and_the_largest_card_is_primary(nvml):
    found = probe_gpus(nvml("gg"))
    assert [(gpu.id, gpu.model, gpu.vram_mb, gpu.selector) for gpu in found.value] == [
        ("0000:02:00.0", "Card 1", 16384, "GPU-a1-ffff"),
        ("0000:01:00.0", "Card 0", 8192, "GPU-a0-ffff"),
    ]
    assert (found.source, found.problem) == ("NVML", "")


def test_the_library_is_found_on_the_loaders_path_and_stays_out_of_the_worker(built, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(built))
    monkeypatch.setenv("STAND_IN_NVML", "g")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "Card 0" in models(probe_gpus(RealHost()))
    assert str(built / "libnvidia-ml") not in Path("/proc/self/maps").read_text()


def test_a_driver_from_before_mig_works(nvml, image):
    host = nvml("g")
    compile_stand_in("nvml", image.place(WSL_NVML), "-DOLD_DRIVER")
    assert [gpu.vram_mb for gpu in probe_gpus(host).value] == [8192]


def test_a_failed_memory_query_leaves_that_memory_unknown(nvml):
    found = probe_gpus(nvml("mg"))
    assert [gpu.vram_mb for gpu in found.value] == [16384, 0]
    assert "the memory of Card 0 (0000:01:00.0) is unknown" in found.problem


@pytest.mark.parametrize(("cards", "warns"), [("fg", False), ("lg", True)])
def test_a_lost_card_is_a_warning_and_a_forbidden_one_is_not(nvml, cards, warns):
    found = probe_gpus(nvml(cards, CUDA_VISIBLE_DEVICES="0"))
    assert (models(found), bool(found.problem)) == (["Card 1"], warns)


@pytest.mark.parametrize(
    ("visible", "slices"), [("0", "02"), ("GPU-a0", "02"), ("MIG-a0-2", "2"), ("MIG-b", "")]
)
def test_mig_slices_stand_in_place_of_their_card(nvml, visible, slices):
    found = probe_gpus(nvml("se", CUDA_VISIBLE_DEVICES=visible))
    assert [(gpu.id, gpu.selector, gpu.vram_mb) for gpu in found.value] == [
        (f"MIG-a0-{number}", f"MIG-a0-{number}", 10240) for number in slices
    ]
    assert noted(found, "Card 1", "no slice")
    assert not found.problem


@pytest.mark.parametrize(("fault", "told"), [("mismatch", "mismatch"), ("crash", "crashed")])
def test_a_broken_driver_makes_its_cards_unusable(nvml, image, fault, told):
    add_nvidia_entries(image, 1)
    found = probe_gpus(nvml(fault))
    assert found.value == ()
    assert told in found.problem
    assert noted(found, "Card 0", "unusable")


def test_a_driver_without_a_card_is_no_warning(nvml):
    found = probe_gpus(nvml("mismatch"))
    assert (found.value, found.problem) == ((), "")


def test_a_hung_driver_costs_one_deadline_and_leaves_nothing_behind(nvml, starts, monkeypatch):
    monkeypatch.setattr(isolation, "DEADLINE_S", 3)
    host, threads = nvml("hang"), threading.active_count()
    for _ in range(3):
        found = probe_gpus(host)
        assert found.value == ()
        assert "no answer within 3 s" in found.problem
    (child,) = starts()
    wait_until(lambda: not psutil.pid_exists(child), "the child to be reaped")
    assert threading.active_count() <= threads


def test_nothing_new_starts_until_an_unkillable_child_ends(nvml, starts, monkeypatch):
    monkeypatch.setattr(isolation, "DEADLINE_S", 3)
    monkeypatch.setattr(isolation, "REUSE_S", 0)
    stuck = []
    monkeypatch.setattr(subprocess.Popen, "kill", lambda process: stuck.append(process))
    monkeypatch.setattr(isolation, "_ORPHAN_DEADLINE_S", 120)
    host = nvml("hang")
    assert probe_gpus(host).problem
    try:
        assert probe_gpus(host).problem
        assert len(starts()) == 1
    finally:
        stuck[0].terminate()
        stuck[0].communicate()
    monkeypatch.setenv("STAND_IN_NVML", "g")
    assert models(probe_gpus(host)) == ["Card 0"]


def test_a_hung_child_ends_by_itself_when_the_worker_is_gone(built):
    child = Path(isolation.__file__).with_name("child.py")
    command = [sys.executable, "-I", "-S", child, "0.2", "nvml", built / "libnvidia-ml.so.1"]
    env = os.environ | {"STAND_IN_NVML": "hang"}
    assert subprocess.run(command, env=env, capture_output=True, timeout=60).returncode == 1


def test_no_library_is_asked_for_an_image_or_a_count_of_0(nvml, image, starts, tmp_path):
    host = nvml("g")
    assert probe_hardware(host, tmp_path, HardwareOverrides(gpu_count=0)).gpus.value == ()
    assert probe_gpus(image.host()).value == ()
    assert starts() == []


def test_a_host_without_nvidia_loads_nothing_for_it(image):
    code = (
        "import sys, pathlib\n"
        "from sqi.capabilities.image_host import ImageHost\n"
        "from sqi.capabilities.probes.gpu import probe_gpus\n"
        "host = ImageHost(pathlib.Path(sys.argv[1]), 'linux', {}); host.is_running = True\n"
        "probe_gpus(host)\n"
        "print([name for name in sys.modules if 'native' in name or name == 'ctypes'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, image.root], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("mac", "gpus"),
    [
        ("apple", [("Apple", 49152, True)]),
        ("sandbox", [("Apple", 49152, True)]),
        ("intel", [("AMD", 8192, False), ("Intel", 0, True)]),
        ("virtual", []),
    ],
)
def test_metal_devices(image, built, monkeypatch, mac, gpus):
    monkeypatch.setenv("STAND_IN_MAC", mac)
    for path in gpu_macos.LIBRARIES:
        image.place(path).write_bytes((built / "metal.so").read_bytes())
    found = probe_gpus(RunningImage(image.root, "darwin", {}))
    assert [(gpu.vendor, gpu.vram_mb, gpu.integrated) for gpu in found.value] == gpus
    assert not found.problem


def test_windows_joins_nvml_with_synthetic_dxgi_adapters(nvml, monkeypatch):
    adapter, gib = gpu_windows.Adapter, 2**30
    adapters = [
        adapter("Intel(R) UHD Graphics 770", 0x8086, gib // 8, address="0000:00:02.0"),
        adapter("AMD Radeon(TM) 780M", 0x1002, 4 * gib, address="0000:09:00.0"),
        adapter("Card 0", 0x10DE, 7 * gib, address="0000:01:00.0"),
        adapter("Intel(R) Arc(TM) A770 Graphics", 0x8086, 16 * gib, address="0000:05:00.0"),
        adapter("Intel(R) Arc(TM) A770 Graphics", 0x8086, 16 * gib, address="0000:05:00.0"),
        adapter("Microsoft Basic Render Driver", 0x1414),
        adapter("Card 0", 0x10DE, 7 * gib, virtual=True),
    ]
    monkeypatch.setattr(gpu_windows, "ask", lambda kind, module: adapters)
    found = probe_gpus(nvml("g", "windows", "/Windows/System32/nvml.dll"))
    assert [(gpu.vendor, gpu.vram_mb, gpu.integrated, gpu.source) for gpu in found.value] == [
        ("Intel", 16384, False, "DXGI"),
        ("NVIDIA", 8192, False, "NVML"),
        ("AMD", 0, True, "DXGI"),
        ("Intel", 0, True, "DXGI"),
    ]
    assert noted(found, "Basic Render", "virtual")
