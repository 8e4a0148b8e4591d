"""Calls into Windows, for `RealHost`."""

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import errno  # noqa: E402
import winreg  # noqa: E402
from collections.abc import Iterator  # noqa: E402

_HIVES = {
    "HKLM": "HKEY_LOCAL_MACHINE",
    "HKCU": "HKEY_CURRENT_USER",
    "HKCR": "HKEY_CLASSES_ROOT",
    "HKU": "HKEY_USERS",
    "HKCC": "HKEY_CURRENT_CONFIG",
}


class _VersionInfo(ctypes.Structure):  # OSVERSIONINFOW
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("build", ctypes.c_uint32),
        ("platform", ctypes.c_uint32),
        ("service_pack", ctypes.c_wchar * 128),
    )


class _MemoryStatus(ctypes.Structure):  # MEMORYSTATUSEX
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("load", ctypes.c_uint32),
        ("total_physical", ctypes.c_uint64),
        ("other_counters", ctypes.c_uint64 * 6),
    )


def version() -> tuple[int, int, int]:
    """The true version; GetVersionEx gives the one in the program's manifest."""
    info = _VersionInfo(size=ctypes.sizeof(_VersionInfo))
    if status := ctypes.WinDLL("ntdll").RtlGetVersion(ctypes.byref(info)):
        raise OSError(errno.EIO, f"NTSTATUS {status & 0xFFFFFFFF:#x}")
    return info.major, info.minor, info.build


def memory_bytes() -> int:
    status = _MemoryStatus(size=ctypes.sizeof(_MemoryStatus))
    kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    if not kernel32.GlobalMemoryStatusEx(ctypes.byref(status)):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(status.total_physical)


def registry_key_exists(key: str) -> bool:
    return bool(list(_open_views(key)))


def registry_subkeys(key: str) -> list[str]:
    return sorted(
        {
            winreg.EnumKey(view, index)
            for view in _open_views(key)
            for index in range(winreg.QueryInfoKey(view)[0])
        }
    )


def registry_values(key: str) -> dict[str, object]:
    values: dict[str, object] = {}
    for view in _open_views(key):
        for index in range(winreg.QueryInfoKey(view)[1]):
            name, value, kind = winreg.EnumValue(view, index)
            if kind == winreg.REG_EXPAND_SZ:
                value = winreg.ExpandEnvironmentStrings(value)
            values.setdefault(name, value)
    return values


def _open_views(key: str) -> Iterator[winreg.HKEYType]:
    """The key in the 64-bit and then the 32-bit view, where it exists."""
    first, _, subkey = key.partition("\\")
    hive = first.upper().removesuffix(":")  # PowerShell writes HKLM:\
    hive = _HIVES.get(hive, hive)
    if hive not in _HIVES.values():
        raise OSError(errno.EINVAL, f"Start the key with one of {', '.join(_HIVES)}")
    for view in (winreg.KEY_WOW64_64KEY, winreg.KEY_WOW64_32KEY):
        try:
            handle = winreg.OpenKey(getattr(winreg, hive), subkey, 0, winreg.KEY_READ | view)
        except FileNotFoundError:
            continue
        with handle:
            yield handle
