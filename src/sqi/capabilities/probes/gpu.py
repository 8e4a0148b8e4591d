"""GPUs, one record per device."""

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import GpuDevice
from sqi.capabilities.probes.reading import Reading, unreadable

_NVIDIA_FOLDER = "/proc/driver/nvidia/gpus"


__all__ = ["GpuDevice", "probe_gpus"]


def probe_gpus(host: Host) -> Reading[tuple[GpuDevice, ...]]:
    """The cards that NVIDIA's Linux driver lists. Its files do not give their memory."""
    if host.system != "linux":
        return Reading((), f"not looked for on {host.system}")
    try:
        addresses = host.list_dir(_NVIDIA_FOLDER)
    except FileNotFoundError:
        return Reading((), f"{_NVIDIA_FOLDER} does not exist")
    except OSError as error:
        return unreadable((), _NVIDIA_FOLDER, error)
    devices = []
    problem = ""
    for address in addresses:
        source = f"{_NVIDIA_FOLDER}/{address}/information"
        try:
            text = host.read_text(source)
        except NotADirectoryError:
            continue
        except OSError as error:
            # The driver has the card all the same; only its name is unknown.
            text, problem = "", unreadable("", source, error).problem
        lines = (line.partition(":") for line in text.splitlines())
        fields = {name.strip(): value.strip() for name, _, value in lines}
        if fields.get("GPU Excluded") != "Yes":
            devices.append(GpuDevice(address, "NVIDIA", fields.get("Model", "")))
    return Reading(tuple(devices), _NVIDIA_FOLDER, problem)
