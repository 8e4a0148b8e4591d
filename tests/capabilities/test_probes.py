import csv
import os
import platform
import sys
from types import MappingProxyType

import psutil
import pytest

from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.probes.system import probe_architecture, probe_os_id, probe_os_version
from sqi.capabilities.real_host import RealHost
from tests.support.hosts.images import scan
from tests.support.programs import require_public_data

GIB = 2**30
MACHINE = {
    "/proc/meminfo": "MemTotal:       67108864 kB\nMemFree: 1 kB\n",
    "/proc/self/status": "Name:\tx\nCpus_allowed_list:\t0-13,16,20\n",
}


@pytest.mark.skipif(sys.platform != "linux", reason="compares with Linux calls")
def test_this_machine(tmp_path):
    hardware = scan(RealHost(), scratch_dir=tmp_path / "not/yet").hardware
    assert 1 <= hardware.cpu_count.value <= len(os.sched_getaffinity(0))
    assert 0 < hardware.ram_mb.value <= psutil.virtual_memory().total // 2**20
    assert hardware.os_id.value == platform.freedesktop_os_release()["ID"]
    assert hardware.arch.value == platform.machine().replace("aarch64", "arm64")
    assert hardware.scratch_mb.value > 0


def test_failed_probes_give_empty_values_and_warnings(image):
    image.write({"/proc/meminfo": "nonsense"})
    found = image.scan()
    assert found.tags == {"os": ("linux", "auto")}
    assert (found.hardware.cpu_count.value, found.hardware.ram_mb.value) == (1, 0)
    assert found.hardware.gpus.value == ()
    assert "could not detect ram_mb: /proc/meminfo gives no MemTotal" in found.warnings


@pytest.mark.parametrize(
    ("path", "text", "version"),
    [
        ("/etc/os-release", 'VERSION="22.10 (Kudu)"\nVERSION_ID="22.10"\n', "22.10"),
        ("/etc/os-release", "#VERSION_ID=1\nVERSION_ID=\nVERSION='9 (x)'\r\n", "9 (x)"),
        ("/etc/os-release", "ID=arch\n", ""),
        ("/usr/lib/os-release", "VERSION_ID=40", "40"),
    ],
)
def test_linux_version(image, path, text, version):
    image.write({path: text})
    assert image.scan().tags.get("os_version") == ((version, "auto") if version else None)


def test_public_os_release_files(image):
    folder = require_public_data("os-release")
    with open(folder / "expected.tsv", encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 155
    for row in rows:
        image.place("/etc/os-release").write_bytes((folder / "files" / row["file"]).read_bytes())
        found = probe_os_id(image.host()).value, probe_os_version(image.host()).value
        assert found == (row["ID"], row["os_version"]), row["file"]


class StandInSystem(ImageHost):
    """Answers in the formats of macOS and Windows."""

    more_sysctls = MappingProxyType({})

    def sysctl(self, name):
        memory = (16 * GIB).to_bytes(8, "little")
        answers = {"kern.osproductversion": b"14.5\0", "hw.memsize": memory, **self.more_sysctls}
        if name not in answers:
            raise FileNotFoundError(name)
        return answers[name]

    def windows_version(self):
        return 10, 0, 22621

    def windows_memory_bytes(self):
        return 16 * GIB

    def machine(self):
        return "AMD64" if self.is_windows else "aarch64"

    def usable_cpu_count(self):
        raise RuntimeError("a broken library")


@pytest.mark.parametrize(
    ("system", "version", "arch"),
    [("darwin", "14.5", "arm64"), ("windows", "10.0.22621", "x86_64")],
)
def test_native_answers_are_converted_and_one_crash_spoils_no_other(image, system, version, arch):
    found = scan(StandInSystem(image.root, system, {}))
    assert found.tags == {"os": (system, "auto"), "os_version": (version, "auto")}
    assert (found.hardware.ram_mb.value, found.hardware.arch.value) == (16384, arch)
    assert found.warnings == ("could not detect cpu_count: a broken library",)


def test_a_mac_is_seen_through_rosetta_and_its_compatibility_version(image):
    plist = "<dict><key>ProductVersion</key>\n\t<string>26.1</string></dict>"
    image.write({"/System/Library/CoreServices/.SystemVersionPlatform.plist": plist})
    host = StandInSystem(image.root, "darwin", {})
    host.machine = lambda: "x86_64"
    assert probe_architecture(host).value == "x86_64"
    host.more_sysctls = {"kern.osproductversion": b"16.0\0", "sysctl.proc_translated": b"\1\0\0\0"}
    assert (probe_architecture(host).value, probe_os_version(host).value) == ("arm64", "26.1")


def group(name):
    return f"/sys/fs/cgroup/{name}"


CGROUPS = {
    "none": ({}, 16, 65536),
    "v2 limits on a parent": (
        {
            "/proc/self/cgroup": "0::/a/b\n",
            group("a/memory.max"): f"{4 * GIB}\n",
            group("a/b/memory.max"): "max\n",
            group("a/cpu.max"): "250000 100000\n",
            group("a/b/cpu.max"): "max 100000\n",
        },
        2,
        4096,
    ),
    "half a CPU": ({group("cpu.max"): "50000 100000\n"}, 1, 65536),
    "limits above the machine": (
        {group("cpu.max"): "9900000 100000\n", group("memory.max"): f"{99 * GIB}"},
        16,
        65536,
    ),
    "v1 container on a hybrid host": (
        {
            "/proc/self/cgroup": "8:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n0::/\n",
            "/proc/self/mountinfo": (
                "1 0 0:1 /docker/x /cg/c\\040pu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n"
                "2 0 0:2 /docker/x /cg/memory rw - cgroup cgroup rw,memory\n"
                "3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n"
            ),
            "/cg/c pu/cpu.cfs_quota_us": "300000\n",
            "/cg/c pu/cpu.cfs_period_us": "100000\n",
            "/cg/memory/memory.limit_in_bytes": f"{GIB}\n",
        },
        3,
        1024,
    ),
    "quota above the affinity": (
        {group("cpu.max"): "800000 100000\n", "/proc/self/status": "Cpus_allowed_list:\t0-1,6\n"},
        3,
        65536,
    ),
    "v1 limit on a hidden ancestor": (
        {
            "/proc/self/cgroup": "4:memory:/\n",
            group("memory/memory.limit_in_bytes"): "9223372036854771712\n",
            group("memory/memory.stat"): f"cache 1\nhierarchical_memory_limit {2 * GIB}\n",
        },
        16,
        2048,
    ),
    "v1 without limits": (
        {
            "/proc/self/cgroup": "8:cpu:/\n4:memory:/\n",
            group("cpu/cpu.cfs_quota_us"): "-1\n",
            group("cpu/cpu.cfs_period_us"): "100000\n",
            group("memory/memory.limit_in_bytes"): "9223372036854771712\n",
        },
        16,
        65536,
    ),
}


@pytest.mark.parametrize(("files", "cpu_count", "ram_mb"), CGROUPS.values(), ids=CGROUPS)
def test_tightest_limit_decides(image, files, cpu_count, ram_mb):
    image.write(MACHINE | files)
    hardware = image.scan().hardware
    assert (hardware.cpu_count.value, hardware.ram_mb.value) == (cpu_count, ram_mb)
