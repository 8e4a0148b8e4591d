"""The operating system's release and distribution, and the processor's architecture."""

import shlex

from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import Reading, unreadable

_RELEASE_FILE = "/etc/os-release"
_VENDOR_RELEASE_FILE = "/usr/lib/os-release"
_ARCHITECTURES = {"amd64": "x86_64", "aarch64": "arm64"}


def probe_os_version(host: Host) -> Reading[str]:
    if host.system == "darwin":
        version = host.sysctl("kern.osproductversion").rstrip(b"\0").decode()
        return Reading(version, "sysctl kern.osproductversion")
    if host.is_windows:
        return Reading(".".join(map(str, host.windows_version())), "RtlGetVersion")
    return _release_field(host, "VERSION_ID", "VERSION")


def probe_os_id(host: Host) -> Reading[str]:
    if host.system in ("darwin", "windows"):
        return Reading("macos" if host.system == "darwin" else "windows", "the kind of system")
    return _release_field(host, "ID")


def probe_architecture(host: Host) -> Reading[str]:
    machine = host.machine().lower()
    source = "PROCESSOR_ARCHITECTURE" if host.is_windows else "uname"
    return Reading(_ARCHITECTURES.get(machine, machine), source)


def _release_field(host: Host, *names: str) -> Reading[str]:
    """The first of the fields that has a value. Rolling distributions have no version."""
    source = _RELEASE_FILE
    try:
        try:
            text = host.read_text(source)
        except FileNotFoundError:
            text = host.read_text(_VENDOR_RELEASE_FILE)
            source = _VENDOR_RELEASE_FILE
    except OSError as error:
        return unreadable("", source, error)
    lines = (line.strip().partition("=") for line in text.splitlines())
    fields = {name: value for name, _, value in lines}
    return Reading(next(filter(None, (_unquote(fields.get(n, "")) for n in names)), ""), source)


def _unquote(value: str) -> str:
    try:
        return " ".join(shlex.split(value)).strip()
    except ValueError:
        return value.strip("\"' ")
