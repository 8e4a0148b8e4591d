"""An install's version, from names and files. Nothing is run."""

import re
from collections.abc import Sequence

from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.globs import find
from sqi.capabilities.host import Host
from sqi.capabilities.regexes import Regex
from sqi.capabilities.schema import Check, Detector

_DPKG_STATUS = "/var/lib/dpkg/status"
_PACKAGED_PROGRAM_DIRS = ("/usr/bin", "/bin")


def read_versions(regex: Regex | None, signals: Sequence[str]) -> tuple[str, str]:
    """The version in the first signal that has one, and its longest spelling in any of them."""
    version = next(filter(None, map(regex.capture, signals)), "") if regex else ""
    if not regex or not version:
        return "", ""
    longer = re.compile(rf"(?<![0-9])(?<![0-9]\.){re.escape(version)}(?:[.v][0-9]+)+")
    agreeing = (signal for signal in signals if regex.capture(signal) == version)
    spellings = [spelling for signal in agreeing for spelling in longer.findall(signal)]
    return version, max(spellings, key=len, default=version)


def signals_on_disk(
    host: Host, detector: Detector, check: Check, folder: str, errors: ReadErrors
) -> list[str]:
    """What the install in a folder says of its own version, best first."""
    package = detector.version_package
    is_packaged = package and folder in _PACKAGED_PROGRAM_DIRS
    if is_packaged and (version := _package_version(host, package, errors)):
        return [version]
    names = [
        host.paths.basename(path)
        for pattern in check.version_folders
        for path in find(host, pattern, errors, folder)
        if errors.catch(host.is_folder, path)
    ]
    # An update in place can leave the folder of the version before.
    names.sort(key=lambda name: [int(part) for part in re.findall("[0-9]+", name)], reverse=True)
    return [_bundle_version(host, folder, errors), *names] if detector.version_in_bundle else names


def _package_version(host: Host, package: str, errors: ReadErrors) -> str:
    # The file can be megabytes long, so only the package's own paragraphs are parsed.
    status = errors.catch(host.read_bytes, _DPKG_STATUS) or b""
    heading = f"Package: {package}\n".encode()
    start = status.find(heading)
    while start >= 0:
        end = status.find(b"\n\n", start)
        lines = status[start : end if end >= 0 else None].decode(errors="replace").splitlines()
        fields = dict(line.partition(": ")[::2] for line in lines)
        is_present = not fields.get("Status", "").endswith(("not-installed", "config-files"))
        if is_present and status[start - 1 : start] in (b"", b"\n"):
            return fields.get("Version", "").split(":", 1)[-1]  # without the epoch
        start = status.find(heading, start + 1)
    return ""


def _bundle_version(host: Host, folder: str, errors: ReadErrors) -> str:
    name, is_bundle, _ = f"{folder}/".rpartition(".app/")
    data = errors.catch(host.read_bytes, f"{name}.app/Contents/Info.plist") if is_bundle else b""
    if not data:
        return ""
    import plistlib

    try:
        return str(plistlib.loads(data)["CFBundleShortVersionString"])
    except Exception:  # plistlib has no one error for a damaged file
        return ""
