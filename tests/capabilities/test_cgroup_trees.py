"""Any synthetic tree of limits gives the same answer in every layout of control groups."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from sqi.capabilities.probes.cpu import probe_cpu_count
from sqi.capabilities.probes.memory import probe_ram_mb
from tests.support.hosts.images import Image

CPUS, RAM_MB = 20, 65536

# One group: a quota and its period in microseconds, and a cap in bytes.
LIMITS = st.tuples(
    st.none() | st.integers(1000, 3_000_000),
    st.sampled_from([50_000, 100_000]),
    st.none() | st.integers(2**20, 2**37),
)


def limit_files(controller, version, quota, period, cap):
    return {
        ("cpu", 1): {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": period},
        ("cpu", 2): {"cpu.max": f"{quota or 'max'} {period}"},
        ("memory", 1): {"memory.limit_in_bytes": cap or 9223372036854771712},
        ("memory", 2): {"memory.max": cap or "max"},
    }[controller, version]


@settings(max_examples=60)
@given(
    groups=st.lists(LIMITS, min_size=1, max_size=4),
    versions=st.fixed_dictionaries({name: st.sampled_from([1, 2]) for name in ("cpu", "memory")}),
    mount_root=st.sampled_from(["", "/docker/x:y"]),
)
def test_the_tightest_limit_on_the_path_decides(groups, versions, mount_root):
    leaf = mount_root + "/g" * (len(groups) - 1) or "/"
    membership = [f"0::{leaf}"]
    mounts = [f"1 0 0:1 {mount_root or '/'} /cg/unified rw - cgroup2 none rw"]
    files, cap_files = {}, {}
    for controller, version in versions.items():
        point = "/cg/unified" if version == 2 else f"/cg/{controller}"
        if version == 1:
            membership.append(f"3:{controller}:{leaf}")
            mounts.append(f"2 0 0:2 {mount_root or '/'} {point} rw - cgroup none rw,{controller}")
        folders = {point + "/g" * depth: limits for depth, limits in enumerate(groups)}
        off_the_path = dict.fromkeys((f"{point}/sibling", point + "/g" * len(groups)), (1, 1, 1))
        for folder, limits in (folders | off_the_path).items():
            for name, value in limit_files(controller, version, *limits).items():
                files[f"{folder}/{name}"] = f"{value}\n"
                if controller == "memory" and limits[2]:
                    cap_files[f"{folder}/{name}"] = limits[2] // 2**20
    files["/proc/self/cgroup"] = "\n".join(membership)
    files["/proc/self/mountinfo"] = "\n".join(mounts)
    files["/proc/self/status"] = f"Cpus_allowed_list:\t0-{CPUS - 1}\n"
    files["/proc/meminfo"] = f"MemTotal: {RAM_MB * 1024} kB\n"
    with tempfile.TemporaryDirectory() as folder:
        image = Image(Path(folder) / "image")
        image.write(files)
        cpus, ram = probe_cpu_count(image.host()), probe_ram_mb(image.host())

    quotas = [quota // period for quota, period, _ in groups if quota]
    caps = [cap // 2**20 for _, _, cap in groups if cap]
    assert cpus.value == max(1, min([CPUS, *quotas]))
    assert ram.value == min([RAM_MB, *caps])
    assert cap_files.get(ram.source, RAM_MB) == ram.value
    assert len(ram.notes) == (len(caps) + 1 if caps else 0)
