"""Windows' list of graphics adapters."""

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
from typing import Any  # noqa: E402

_IID_FACTORY_1 = bytes.fromhex("78ae0a776ff2ba4da829253c83d1b387")
_NOT_FOUND = 0x887A0002
_ENUM_ADAPTERS_1, _GET_DESC_1 = 12, 10  # places in the COM method tables
_SOFTWARE_FLAG = 2
_ASK_ADDRESS, _ASK_TYPE = 6, 15  # KMTQUERYADAPTERINFOTYPE
_HYBRID_INTEGRATED, _INDIRECT_DISPLAY = 1 << 5, 1 << 6  # D3DKMT_ADAPTERTYPE

_Luid = ctypes.c_uint32 * 2


class _Description(ctypes.Structure):  # DXGI_ADAPTER_DESC1
    _fields_ = (
        ("name", ctypes.c_wchar * 128),
        ("vendor_id", ctypes.c_uint32),
        ("other_ids", ctypes.c_uint32 * 3),
        ("dedicated_bytes", ctypes.c_size_t),
        ("system_bytes", ctypes.c_size_t * 2),
        ("luid", _Luid),
        ("flags", ctypes.c_uint32),
    )


class _OpenAdapter(ctypes.Structure):  # D3DKMT_OPENADAPTERFROMLUID
    _fields_ = (("luid", _Luid), ("handle", ctypes.c_uint32))


class _Question(ctypes.Structure):  # D3DKMT_QUERYADAPTERINFO
    _fields_ = (
        ("handle", ctypes.c_uint32),
        ("kind", ctypes.c_uint32),
        ("answer", ctypes.c_void_p),
        ("answer_bytes", ctypes.c_uint32),
    )


def query() -> list[dict[str, Any]]:
    """List the adapters. COM objects are not released, because the process ends next."""
    factory = ctypes.c_void_p()
    create = ctypes.WinDLL("dxgi").CreateDXGIFactory1
    _check("CreateDXGIFactory1", create(_IID_FACTORY_1, ctypes.byref(factory)))
    adapters: list[dict[str, Any]] = []
    while True:
        adapter, description = ctypes.c_void_p(), _Description()
        index = ctypes.c_uint32(len(adapters))
        status = _call_method(factory, _ENUM_ADAPTERS_1, index, ctypes.pointer(adapter))
        if status == _NOT_FOUND:
            return adapters
        _check("EnumAdapters1", status)
        _check("GetDesc1", _call_method(adapter, _GET_DESC_1, ctypes.pointer(description)))
        adapters.append(_describe(description))


def _describe(description: _Description) -> dict[str, Any]:
    (kind,) = _ask_kernel(description, _ASK_TYPE, 1) or (0,)
    place = _ask_kernel(description, _ASK_ADDRESS, 3)
    on_pci = place is not None and max(place) < 256
    return {
        "name": description.name,
        "vendor_id": description.vendor_id,
        "memory_bytes": description.dedicated_bytes,
        "virtual": bool(description.flags & _SOFTWARE_FLAG or kind & _INDIRECT_DISPLAY),
        "integrated": bool(kind & _HYBRID_INTEGRATED),
        "address": "0000:{:02x}:{:02x}.{:x}".format(*place) if place and on_pci else "",
    }


def _ask_kernel(description: _Description, kind: int, count: int) -> list[int] | None:
    gdi = ctypes.WinDLL("gdi32")
    opened = _OpenAdapter(description.luid)
    if not hasattr(gdi, "D3DKMTQueryAdapterInfo") or not hasattr(gdi, "D3DKMTOpenAdapterFromLuid"):
        return None
    if gdi.D3DKMTOpenAdapterFromLuid(ctypes.byref(opened)):
        return None
    answer = (ctypes.c_uint32 * count)()
    question = _Question(opened.handle, kind, ctypes.addressof(answer), ctypes.sizeof(answer))
    return None if gdi.D3DKMTQueryAdapterInfo(ctypes.byref(question)) else list(answer)


def _call_method(target: ctypes.c_void_p, place: int, *arguments: Any) -> int:
    table = ctypes.cast(target, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    prototype = ctypes.WINFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p, *map(type, arguments))
    return int(prototype(table[place])(target, *arguments))


def _check(call: str, status: int) -> None:
    if status:
        raise OSError(f"{call}: HRESULT {status & 0xFFFFFFFF:#x}")
