"""Tells whether an image file is new and whole, without decoding it."""

import os
import re
import struct
from typing import BinaryIO

TAIL_BYTES = 32
TIFF_SHORT, TIFF_STRIP_OFFSETS, TIFF_STRIP_SIZES = 3, 273, 279
EXR_IS_TILED, EXR_HAS_PARTS = 0x200, 0x1000
# Targa has no signature: no palette, colour or grey, packed or not, and the bits of a pixel.
TARGA_HEADER = re.compile(rb".\0[\x02\x03\x0a\x0b].{13}[\x08\x10\x18\x20]", re.DOTALL)
RADIANCE_SIZE = re.compile(rb"\n[-+]Y (\d+) [-+]X (\d+)\n")
IRIS_HEADER_BYTES = 512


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
    except (struct.error, EOFError, IndexError):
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
    if head.startswith(b"\x01\xda"):
        return _is_whole_iris(file, size)
    if head.startswith(b"#?"):
        file.seek(0)
        return _is_whole_radiance(file.read())
    if TARGA_HEADER.match(head):
        file.seek(0)
        return tail.endswith(b"TRUEVISION-XFILE.\0") or _is_whole_targa(file.read())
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


def _is_whole_iris(file: BinaryIO, size: int) -> bool:
    file.seek(2)
    is_packed, depth, width, height, channels = struct.unpack(">BB2x3H", file.read(10))
    rows = height * channels
    if not is_packed:
        return bool(IRIS_HEADER_BYTES + rows * width * depth <= size)
    file.seek(IRIS_HEADER_BYTES)
    table = struct.unpack(f">{2 * rows}I", file.read(8 * rows))  # the rows' starts, then lengths
    return all(table[row] > 0 and table[row] + table[rows + row] <= size for row in range(rows))


def _is_whole_radiance(data: bytes) -> bool:
    """Nothing gives its length, so its runs are counted."""
    header = RADIANCE_SIZE.search(data)
    if header is None:
        return False
    at, height, width = header.end(), int(header[1]), int(header[2])
    if not data.startswith(b"\2\2" + (width & 0x7FFF).to_bytes(2, "big"), at):
        return at + 4 * width * height <= len(data)
    for _ in range(height):
        at, left = at + 4, 4 * width
        while left > 0:
            count = data[at]
            at += 2 if count > 128 else 1 + count
            left -= count - 128 if count > 128 else count
    return at <= len(data)


def _is_whole_targa(data: bytes) -> bool:
    """For a file without the footer, which is optional."""
    name_length, kind, width, height, bits = struct.unpack_from("<BxB9xHHB", data)
    at, left, pixel = 18 + name_length, width * height, bits // 8
    while kind & 8 and left > 0:
        count = (data[at] & 127) + 1
        at += 1 + (pixel if data[at] & 128 else pixel * count)
        left -= count
    return bool(at + max(left, 0) * pixel <= len(data))


def _is_whole_exr(file: BinaryIO, size: int) -> bool:
    """The table of chunks is filled in last, and the last chunk must end within the file."""
    file.seek(4)
    (flags,) = struct.unpack("<I", file.read(4))
    headers = [_exr_header(file)]
    while flags & EXR_HAS_PARTS and headers[-1]:
        headers.append(_exr_header(file))
    first, last, at = size, 0, file.tell()
    while at < first:  # the table ends where the first chunk starts
        (offset,) = struct.unpack("<Q", file.read(8))
        first, last, at = min(first, offset), max(last, offset), at + 8
    if first < at or not 0 < last < size:
        return False
    file.seek(last)
    part = struct.unpack("<I", file.read(4))[0] if flags & EXR_HAS_PARTS else 0
    kind = headers[part].get(b"type", b"")
    file.seek(16 if flags & EXR_IS_TILED or b"tile" in kind else 4, os.SEEK_CUR)
    lengths = struct.Struct("<2Q8x" if kind.startswith(b"deep") else "<I")
    length = sum(lengths.unpack(file.read(lengths.size)))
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
