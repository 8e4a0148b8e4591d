import errno
import shutil
from dataclasses import replace

from sqi.capabilities.hardware import HardwareOverrides
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.probes.gpu import GpuDevice
from sqi.capabilities.probes.reading import Reading
from sqi.capabilities.rescans import count_failures, keep_hardware
from tests.support.hosts.images import scan, software_tags

MAYA = {"maya", "maya-2025"}


class FailingDisk(ImageHost):
    def local_path(self, path):
        raise OSError(errno.EIO, "Input/output error")


def test_failed_scans_keep_a_tag_and_an_uninstall_removes_it(image):
    image.install("/usr/autodesk/maya2025/bin/maya")
    image.write({"/etc/os-release": "VERSION_ID=9.4"})
    found = image.scan()
    for _ in range(5):
        found = scan(FailingDisk(image.root, "linux", {}), earlier=found)
        assert software_tags(found) == MAYA
        assert found.tags["os_version"].value == "9.4"
        assert any("detector 'maya'" in warning for warning in found.warnings)
    shutil.rmtree(image.root / "usr")
    assert software_tags(image.scan(earlier=found)) == set()


def locking(image, folder, **environ):
    class PartlyLocked(ImageHost):
        def local_path(self, path):
            if f"{path}/".startswith(f"{folder}/"):
                raise OSError(errno.EACCES, "Permission denied")
            return super().local_path(path)

    return PartlyLocked(image.root, "linux", environ)


def test_folder_that_stays_unreadable_hides_no_uninstall_beside_it(image):
    image.install(*(f"/usr/autodesk/maya{year}/bin/maya" for year in (2024, 2025)))
    found = image.scan()
    shutil.rmtree(image.root / "usr/autodesk/maya2024")
    assert software_tags(scan(locking(image, "/usr/autodesk/maya2025"), earlier=found)) == MAYA


def test_unreadable_folder_on_path_warns_once_and_hides_no_update_or_uninstall(image):
    host = locking(image, "/root", PATH="/root/bin:/usr/bin")
    image.install("/usr/bin/blender", "/usr/share/blender/4.1/a")
    found = scan(host)
    (warning,) = (warning for warning in found.warnings if "detector" in warning)
    assert "/root/bin" in warning
    image.place("/usr/share/blender/4.1").rename(image.place("/usr/share/blender/4.2"))
    found = scan(host, earlier=found)
    assert software_tags(found) == {"blender", "blender-4.2"}
    image.place("/usr/bin/blender").unlink()
    assert software_tags(scan(host, earlier=found)) == set()


def test_unreadable_version_source_keeps_the_version(image):
    image.install("/usr/bin/blender", "/usr/share/blender/4.1/a")
    found = image.scan(env={"PATH": "/usr/bin"})
    for _ in range(2):
        found = scan(locking(image, "/usr/bin/../share", PATH="/usr/bin"), earlier=found)
        assert any("share/blender" in warning for warning in found.warnings)
        assert software_tags(found) == {"blender", "blender-4.1"}


def test_removed_override_is_not_kept_for_a_failing_probe(image):
    found = image.scan(overrides=HardwareOverrides(ram_mb=8192))
    assert image.scan(earlier=found).hardware.ram_mb.value == 0


def test_gpus_outlast_three_failed_scans_and_no_more(image):
    plain = image.scan().hardware
    hardware = replace(plain, gpus=Reading((GpuDevice("0", "NVIDIA"),), "NVML"))
    broken = replace(plain, gpus=Reading((), "NVML", "the driver does not answer"))
    counts, gpu_counts = {}, []
    for _ in range(5):
        counts = count_failures(broken, counts)
        hardware = keep_hardware(broken, hardware, counts)
        gpu_counts.append(len(hardware.gpus.value))
    assert gpu_counts == [1, 1, 1, 0, 0]


def test_scratch_space_changes_only_in_steps(image):
    plain = image.scan().hardware
    hardware, reported_mb = replace(plain, scratch_mb=Reading(1000, "disk")), []
    for free_mb in (980, 960, 940, 930):
        hardware = keep_hardware(replace(plain, scratch_mb=Reading(free_mb, "disk")), hardware, {})
        reported_mb.append(hardware.scratch_mb.value)
    assert reported_mb == [1000, 1000, 940, 940]
