"""NVIDIA's management library. The names are those of nvml.h."""

import ctypes
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_NO_PERMISSION = 4
_NOT_FOUND = 6
_INSUFFICIENT_SIZE = 7
_FUNCTION_NOT_FOUND = 13
_VALUE_NOT_AVAILABLE = 2**64 - 1
_MIG_ENABLED = 1
_TEXT_BYTES = 96


class _PciInfo(ctypes.Structure):  # nvmlPciInfo_t
    _fields_ = (
        ("legacy_bus_id", ctypes.c_char * 16),
        ("domain", ctypes.c_uint),
        ("bus", ctypes.c_uint),
        ("device", ctypes.c_uint),
        ("ids", ctypes.c_uint * 2),
        ("bus_id", ctypes.c_char * 32),
    )


class _OldProcessInfo(ctypes.Structure):  # nvmlProcessInfo_v1_t
    _fields_ = (("pid", ctypes.c_uint), ("used_bytes", ctypes.c_ulonglong))


class _ProcessInfo(ctypes.Structure):  # nvmlProcessInfo_v2_t
    _fields_ = (*_OldProcessInfo._fields_, ("instance_ids", ctypes.c_uint * 2))


class _NvmlError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Nvml:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *arguments: object) -> None:
        # Older drivers lack the newer functions.
        function = getattr(self._library, name, None)
        if code := function(*arguments) if function else _FUNCTION_NOT_FOUND:
            raise _NvmlError(code, f"{name}: {self._describe(code)}")

    def number(self, name: str, *arguments: object) -> int:
        result = ctypes.c_uint()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value

    def handle(self, name: str, *arguments: object) -> ctypes.c_void_p:
        result = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(result))
        return result

    def text(self, name: str, device: ctypes.c_void_p) -> str:
        """A string from the driver, or empty if the call fails."""
        result = ctypes.create_string_buffer(_TEXT_BYTES)
        try:
            self.call(name, device, result, _TEXT_BYTES)
        except _NvmlError:
            return ""
        return result.value.decode(errors="replace")

    def _describe(self, code: int) -> str:
        function = getattr(self._library, "nvmlErrorString", None)
        if function is None:
            return f"error {code}"
        function.restype = ctypes.c_char_p
        return f"{(function(code) or b'').decode(errors='replace')} (error {code})"


def query(library_path: str) -> list[dict[str, Any]] | None:
    """Each card, or None if there is no library to load."""
    try:
        nvml = _Nvml(ctypes.CDLL(library_path))
    except OSError:
        return None
    nvml.call("nvmlInit_v2")
    cards = [_card(nvml, index) for index in range(nvml.number("nvmlDeviceGetCount_v2"))]
    with suppress(_NvmlError):
        nvml.call("nvmlShutdown")
    return cards


def _card(nvml: _Nvml, index: int) -> dict[str, Any]:
    try:
        device = nvml.handle("nvmlDeviceGetHandleByIndex_v2", index)
        slices = _slices(nvml, device)
    except _NvmlError as error:
        return {"unusable": str(error), "forbidden": error.code == _NO_PERMISSION}
    card = _identity(nvml, device) | ({"slices": slices} if slices is not None else {})
    if slices is None:
        card |= _memory(nvml, device)
    with suppress(_NvmlError):
        pci = _PciInfo()
        nvml.call("nvmlDeviceGetPciInfo_v3", device, ctypes.byref(pci))
        card["address"] = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"
    with suppress(_NvmlError):
        card["minor"] = nvml.number("nvmlDeviceGetMinorNumber", device)
    return card


def _identity(nvml: _Nvml, device: ctypes.c_void_p) -> dict[str, Any]:
    return {
        "name": nvml.text("nvmlDeviceGetName", device),
        "uuid": nvml.text("nvmlDeviceGetUUID", device),
    }


def _memory(nvml: _Nvml, device: ctypes.c_void_p) -> dict[str, Any]:
    total_free_used = (ctypes.c_ulonglong * 3)()
    try:
        nvml.call("nvmlDeviceGetMemoryInfo", device, total_free_used)
    except _NvmlError as error:
        return {"memory_error": str(error)}
    return {"memory_bytes": total_free_used[0]}


def _slices(nvml: _Nvml, device: ctypes.c_void_p) -> list[dict[str, Any]] | None:
    """The card's MIG devices, or None if it is whole."""
    parts = _slice_handles(nvml, device)
    return None if parts is None else [_identity(nvml, it) | _memory(nvml, it) for it in parts]


def _slice_handles(nvml: _Nvml, device: ctypes.c_void_p) -> list[ctypes.c_void_p] | None:
    mode, pending_mode = ctypes.c_uint(), ctypes.c_uint()
    with suppress(_NvmlError):
        nvml.call("nvmlDeviceGetMigMode", device, ctypes.byref(mode), ctypes.byref(pending_mode))
    if mode.value != _MIG_ENABLED:
        return None
    slices = []
    for index in range(nvml.number("nvmlDeviceGetMaxMigDeviceCount", device)):
        try:
            part = nvml.handle("nvmlDeviceGetMigDeviceHandleByIndex", device, index)
        except _NvmlError as error:
            if error.code in (_NOT_FOUND, _NO_PERMISSION):
                continue
            raise
        slices.append(part)
    return slices


def watch(library_path: str) -> Callable[[], dict[int, int]]:
    """Gives a function that tells the bytes of GPU memory of each process, over all cards."""
    nvml = _Nvml(ctypes.CDLL(library_path))
    nvml.call("nvmlInit_v2")
    devices = []
    for index in range(nvml.number("nvmlDeviceGetCount_v2")):
        with suppress(_NvmlError):
            device = nvml.handle("nvmlDeviceGetHandleByIndex_v2", index)
            devices += _slice_handles(nvml, device) or [device]

    def look() -> dict[int, int]:
        used: Counter[int] = Counter()
        for device in devices:
            # A process that both computes and draws is in each list with all that it has.
            used += _processes(nvml, device, "Compute") | _processes(nvml, device, "Graphics")
        return used

    return look


def _processes(nvml: _Nvml, device: ctypes.c_void_p, kind: str) -> Counter[int]:
    name = f"nvmlDeviceGet{kind}RunningProcesses"
    for function, entry in ((f"{name}_v2", _ProcessInfo), (name, _OldProcessInfo)):
        for room in (64, 4096):
            count, entries = ctypes.c_uint(room), (entry * room)()
            try:
                nvml.call(function, device, ctypes.byref(count), entries)
            except _NvmlError as error:
                if error.code == _INSUFFICIENT_SIZE:
                    continue
                break
            told = [it for it in entries[: count.value] if it.used_bytes != _VALUE_NOT_AVAILABLE]
            return Counter({it.pid: it.used_bytes for it in told})
    return Counter()
