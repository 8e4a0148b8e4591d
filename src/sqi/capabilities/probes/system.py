"""The operating system's release and distribution, and the processor's architecture."""

import re
import shlex

from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import Reading, unreadable

_RELEASE_FILE = "/etc/os-release"
_VENDOR_RELEASE_FILE = "/usr/lib/os-release"
_ARCHITECTURES = {"amd64": "x86_64", "x64": "x86_64", "aarch64": "arm64"}
_MACOS_FOLDER = "/System/Library/CoreServices"
# What macOS 11 and 26 call themselves to programs that were built before them.
_MACOS_ALIASES = ("10.16", "16.0")


def probe_os_version(host: Host) -> Reading[str]:
    if host.system == "darwin":
        return _macos_version(host)
    if host.is_windows:
        return Reading(".".join(map(str, host.windows_version())), "RtlGetVersion")
    return _release_field(host, "VERSION_ID", "VERSION")


def probe_os_id(host: Host) -> Reading[str]:
    if host.system in ("darwin", "windows"):
        return Reading("macos" if host.system == "darwin" else "windows", "the kind of system")
    return _release_field(host, "ID")


def probe_architecture(host: Host) -> Reading[str]:
    if host.system == "darwin" and _is_under_rosetta(host):
        return Reading("arm64", "sysctl sysctl.proc_translated")
    source = "PROCESSOR_ARCHITECTURE" if host.is_windows else "uname"
    return Reading(canonical_architecture(host.machine()), source)


def canonical_architecture(machine: str) -> str:
    """OpenJD's name for it."""
    return _ARCHITECTURES.get(machine.lower(), machine.lower())


def _is_under_rosetta(host: Host) -> bool:
    try:
        return any(host.sysctl("sysctl.proc_translated"))
    except OSError:
        return False  # Intel Macs have no such name


def _macos_version(host: Host) -> Reading[str]:
    reported = Reading("", "sysctl kern.osproductversion")
    try:
        reported = Reading(
            host.sysctl("kern.osproductversion").rstrip(b"\0").decode(), reported.source
        )
    except OSError as error:
        reported = unreadable("", reported.source, error)
    if reported.value and reported.value not in _MACOS_ALIASES:
        return reported
    # The hidden name is a link that escapes the aliasing of the plain one.
    for name in (".SystemVersionPlatform.plist", "SystemVersion.plist"):
        source = f"{_MACOS_FOLDER}/{name}"
        try:
            text = host.read_text(source)
        except OSError:
            continue
        if found := re.search(r"<key>ProductVersion</key>\s*<string>([^<]+)", text):
            return Reading(found[1], source)
    return reported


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
