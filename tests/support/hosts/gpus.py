"""Synthetic GPU hosts. Their files follow the drivers' formats; none was copied from a machine."""

import subprocess
from pathlib import Path

from sqi.capabilities.image_host import ImageHost
from tests.support.programs import require_program

PCI = "/sys/bus/pci/devices"


class RunningImage(ImageHost):
    """Synthetic files, on which native libraries are asked all the same."""

    is_running = True


def compile_stand_in(name, library, *options):
    require_program("cc")
    source = Path(__file__).parent / "stand_ins" / f"{name}.c"
    subprocess.run(["cc", "-shared", "-fPIC", *options, "-o", library, source], check=True)
    return library


def add_pci(image, address, ids, driver, kind="0x030000", **files):
    vendor, device = ids.split(":")
    files |= {"class": kind, "vendor": f"0x{vendor}", "device": f"0x{device}"}
    image.write({f"{PCI}/{address}/{name}": f"{text}\n" for name, text in files.items()})
    if driver:
        image.link(f"{PCI}/{address}/driver", f"../../drivers/{driver}")


def add_nvidia_entries(image, count, excluded=(), uuids=True):
    for index in range(count):
        address = f"0000:0{index + 1}:00.0"
        information = (
            f"Model: \t\t Card {index}\n"
            + (f"GPU UUID: \t GPU-a{index}-ffff\n" if uuids else "")
            + f"Video BIOS: \t ??.??.??.??.??\nBus Location: \t {address}\n"
            + f"Device Minor: \t {index}\nGPU Excluded:\t {'Yes' if index in excluded else 'No'}\n"
        )
        image.write({f"/proc/driver/nvidia/gpus/{address}/information": information})


def models(reading):
    return [gpu.model for gpu in reading.value]


def noted(reading, *words):
    return any(all(word in note for word in words) for note in reading.notes)
