"""Tells whether an image file is new and whole, from a few of its bytes."""

import os
import struct
from typing import BinaryIO

TAIL_BYTES = 32
TIFF_SHORT, TIFF_STRIP_OFFSETS, TIFF_STRIP_SIZES = 3, 273, 279
EXR_IS_NOT_PLAIN = 0x1A00  # tiled, deep or in several parts
# By compression: none, RLE, ZIPS, ZIP, PIZ, PXR24, B44, B44A, DWAA, DWAB.
EXR_ROWS_PER_CHUNK = (1, 1, 1, 16, 32, 16, 32, 32, 32, 256)


def mark_of(path: str) -> object:
    """Something that changes when the file is written, whatever a file server's clock says."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def fault_of(path: str, mark_before: object) -> str:
    """What is wrong with the file, or nothing."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if mark_of(path) == mark_before:
                return "is left from an earlier render"
            if not size:
                return "is empty"
            return "" if _is_whole(file, size) else "is cut short"
    except FileNotFoundError:
        return "was not written"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    except (struct.error, EOFError):
        return "is cut short"


def _is_whole(file: BinaryIO, size: int) -> bool:
    head = file.read(TAIL_BYTES)
    file.seek(max(0, size - TAIL_BYTES))
    tail = file.read()
    if head.startswith(b"\x89PNG"):
        return tail[-8:-4] == b"IEND"
    if head.startswith((b"\xff\xd8", b"\xff\x4f", b"\0\0\0\x0cjP")):  # JPEG and JPEG 2000
        return tail.endswith(b"\xff\xd9")
    if head.startswith(b"v/1\x01"):
        return _is_whole_exr(file, size)
    if head.startswith((b"II*\0", b"MM\0*")):
        return _is_whole_tiff(file, size, "<" if head.startswith(b"I") else ">")
    for magic, layout, extra in (
        (b"RIFF", "<4xI", 8),  # WebP
        (b"BM", "<2xI", 0),
        (b"SDPX", ">16xI", 0),
        (b"XPDS", "<16xI", 0),
        (b"\x80\x2a\x5f\xd7", ">20xI", 0),  # Cineon
    ):
        if head.startswith(magic):
            return bool(struct.unpack_from(layout, head)[0] + extra <= size)
    return len(head) == TAIL_BYTES


def _is_whole_tiff(file: BinaryIO, size: int, order: str) -> bool:
    """The directory may come first or last. Every strip that it lists must be there."""
    file.seek(4)
    file.seek(struct.unpack(order + "I", file.read(4))[0] or size)
    (count,) = struct.unpack(order + "H", file.read(2))
    entries = [struct.unpack(order + "HHI4s", file.read(12)) for _ in range(count)]
    strips = []
    for tag, kind, length, value in entries:
        if tag in (TIFF_STRIP_OFFSETS, TIFF_STRIP_SIZES):
            layout = struct.Struct(f"{order}{length}{'H' if kind == TIFF_SHORT else 'I'}")
            if layout.size > len(value):
                file.seek(struct.unpack(order + "I", value)[0])
                value = file.read(layout.size)
            strips.append(layout.unpack_from(value))
    return all(sum(strip) <= size for strip in zip(*strips, strict=True))


def _is_whole_exr(file: BinaryIO, size: int) -> bool:
    """The table of chunks is filled in last, and the last chunk must end within the file."""
    file.seek(4)
    (flags,) = struct.unpack("<I", file.read(4))
    has_parts = bool(flags & 0x1000)
    headers = [_exr_header(file)]
    while has_parts and headers[-1]:
        headers.append(_exr_header(file))
    if has_parts:
        count = sum(struct.unpack("<i", it[b"chunkCount"])[0] for it in headers[:-1])
    elif flags & EXR_IS_NOT_PLAIN or headers[0][b"compression"][0] >= len(EXR_ROWS_PER_CHUNK):
        count = 1
    else:
        _, top, _, bottom = struct.unpack("<4i", headers[0][b"dataWindow"])
        count = (bottom - top) // EXR_ROWS_PER_CHUNK[headers[0][b"compression"][0]] + 1
    offsets = struct.unpack(f"<{count}Q", file.read(8 * count))
    if not 0 < min(offsets) <= max(offsets) < size:
        return False
    if flags & EXR_IS_NOT_PLAIN & ~0x1000:
        return True
    file.seek(max(offsets) + (8 if has_parts else 4))
    (length,) = struct.unpack("<I", file.read(4))
    return bool(file.tell() + length <= size)


def _exr_header(file: BinaryIO) -> dict[bytes, bytes]:
    header = {}
    for name in iter(lambda: _text(file), b""):
        _text(file)  # the attribute's type
        header[name] = file.read(struct.unpack("<I", file.read(4))[0])
    return header


def _text(file: BinaryIO) -> bytes:
    start = file.tell()
    text, end, _ = file.read(256).partition(b"\0")
    if not end:
        raise EOFError
    file.seek(start + len(text) + 1)
    return text
