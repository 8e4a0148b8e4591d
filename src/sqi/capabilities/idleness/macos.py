"""Idleness on macOS. The I/O Registry has it for the whole machine, and a daemon may read it."""

import ctypes
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_int64, c_long, c_uint32, c_void_p
from typing import Any

from sqi.capabilities.host import Host
from sqi.capabilities.idleness.reading import Idleness, Report

IOKIT = "/System/Library/Frameworks/IOKit.framework/IOKit"
CORE_FOUNDATION = "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation"
_UTF8 = 0x08000100
_SINT64 = 4


class MacProbe:
    def __init__(self, host: Host) -> None:
        io, core = (ctypes.CDLL(host.local_path(path)) for path in (IOKIT, CORE_FOUNDATION))

        def declare(function: Any, result: Any, *arguments: Any) -> Any:
            function.restype, function.argtypes = result, arguments
            return function

        pointer = c_void_p
        self._matching = declare(io.IOServiceMatching, pointer, c_char_p)
        self._find = declare(io.IOServiceGetMatchingService, c_uint32, c_uint32, pointer)
        self._property = declare(
            io.IORegistryEntryCreateCFProperty, pointer, c_uint32, pointer, pointer, c_uint32
        )
        self._release_service = declare(io.IOObjectRelease, c_uint32, c_uint32)
        self._number = declare(core.CFNumberGetValue, c_bool, pointer, c_long, pointer)
        self._release = declare(core.CFRelease, None, pointer)
        make_text = declare(core.CFStringCreateWithCString, pointer, pointer, c_char_p, c_uint32)
        self._key = make_text(None, b"HIDIdleTime", _UTF8)

    def read(self, reports: Sequence[Report]) -> Idleness:
        idle_ns, is_read = c_int64(), False
        # The search releases the dictionary that it is given.
        if service := self._find(0, self._matching(b"IOHIDSystem")):
            if value := self._property(service, self._key, None, 0):
                is_read = self._number(value, _SINT64, ctypes.byref(idle_ns))
                self._release(value)
            self._release_service(service)
        if not is_read:
            return Idleness(None, "the I/O Registry has no HIDIdleTime; use worker.schedule")
        return Idleness(idle_ns.value / 1e9, "HIDIdleTime in the I/O Registry")

    def close(self) -> None:
        pass
