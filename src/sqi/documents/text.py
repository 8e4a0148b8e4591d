"""Bytes to text."""

import codecs
from pathlib import Path

from sqi.documents.nodes import DocumentError

MAX_FILE_BYTES = 64 * 2**20

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKED_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def decode_text(raw: bytes, source: str) -> str:
    """UTF-8, or what a byte-order mark says, with every line ending in a line feed."""
    encoding = next((name for marks, name in _MARKED_ENCODINGS if raw.startswith(marks)), "utf-8")
    try:
        return normalise_text(raw.decode(encoding))
    except UnicodeDecodeError as error:
        # Wide encodings pad every ASCII character with zero bytes, which UTF-8 text never has.
        if encoding == "utf-8" and raw.count(0) * 8 >= len(raw):
            raise DocumentError(
                f"{source}:1: the file looks like UTF-16 or UTF-32 without a byte-order mark; "
                "save the file as UTF-8"
            ) from None
        line = normalise_text(raw[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise DocumentError(
            f"{source}:{line}: byte 0x{raw[error.start]:02x} is not valid {encoding.upper()}; "
            "save the file as UTF-8"
        ) from None


def normalise_text(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DocumentError(
            f"{path}: cannot read the file: {error.strerror}; check the path and its permissions"
        ) from None
    if len(raw) > MAX_FILE_BYTES:
        raise DocumentError(
            f"{path}: the file is larger than {MAX_FILE_BYTES // 2**20} MiB; "
            "check that it is the YAML or JSON file that you meant"
        )
    return decode_text(raw, str(path))
