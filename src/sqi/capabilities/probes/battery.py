"""Whether the machine runs on its battery."""

from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import Reading, list_or_empty, read_or_empty

_SUPPLIES = "/sys/class/power_supply"


def probe_battery(host: Host) -> Reading[bool]:
    if host.system != "linux":
        import psutil

        battery = psutil.sensors_battery()
        return Reading(battery is not None and battery.power_plugged is False, "the power status")
    # psutil would take a wireless mouse's battery for the machine's.
    discharging = ""
    for name in list_or_empty(host, _SUPPLIES):
        folder = f"{_SUPPLIES}/{name}"
        if read_or_empty(host, f"{folder}/scope") == "Device":
            continue
        if read_or_empty(host, f"{folder}/type") in ("Battery", "UPS"):
            if read_or_empty(host, f"{folder}/status") == "Discharging":
                discharging = folder
        elif read_or_empty(host, f"{folder}/online") not in ("", "0"):
            return Reading(False, folder)  # a render may draw more than the charger gives
    return Reading(bool(discharging), discharging or _SUPPLIES)
