"""The GPUs that Metal offers on macOS."""

import ctypes
from typing import Any


def query(metal_path: str, graphics_path: str, objc_path: str) -> list[dict[str, Any]]:
    ctypes.CDLL(graphics_path)  # Metal has no default device until CoreGraphics is loaded
    metal, objc = ctypes.CDLL(metal_path), ctypes.CDLL(objc_path)
    pointer, number = ctypes.c_void_p, ctypes.c_uint64
    objc.sel_registerName.restype = pointer
    metal.MTLCopyAllDevices.restype = metal.MTLCreateSystemDefaultDevice.restype = pointer

    def send(receiver: int | None, selector: bytes, result: Any, *arguments: Any) -> Any:
        # On arm64 each call needs its exact prototype. A message to nil gives 0.
        prototype = ctypes.CFUNCTYPE(result, pointer, pointer, *map(type, arguments))
        call = prototype(("objc_msgSend", objc))
        return call(receiver, objc.sel_registerName(selector), *arguments)

    # A daemon has no default device, and a sandboxed process may have only that.
    listed = metal.MTLCopyAllDevices()
    count = send(listed, b"count", number)
    devices = [send(listed, b"objectAtIndex:", pointer, number(index)) for index in range(count)]
    adapters = []
    for device in filter(None, devices or [metal.MTLCreateSystemDefaultDevice()]):
        name = send(send(device, b"name", pointer), b"UTF8String", ctypes.c_char_p) or b""
        adapters.append(
            {
                "name": name.decode(errors="replace"),
                "memory_bytes": send(device, b"recommendedMaxWorkingSetSize", number),
                "integrated": send(device, b"hasUnifiedMemory", ctypes.c_bool),
            }
        )
    return adapters
