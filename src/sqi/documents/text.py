"""Bytes to text."""

import math
import re
from pathlib import Path

from sqi.documents.nodes import DocumentError

MAX_FILE_BYTES = 64 * 2**20

_ENCODINGS = ["utf_8", "utf_16", "utf_32"]


def decode_text(raw: bytes, source: str) -> str:
    """UTF-8, or what a byte-order mark says, with every line ending in a line feed."""
    from charset_normalizer import from_bytes  # slow to load, and most commands read no file

    # Only Unicode: a wrong guess at a legacy encoding would silently change a path.
    text = from_bytes(
        raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if text is None:
        # Only to name the line: each invalid byte becomes a surrogate.
        escaped = normalise_text(raw.decode(errors="surrogateescape"))
        line = re.split("[\udc80-\udcff]", escaped, maxsplit=1)[0].count("\n") + 1
        raise DocumentError(
            f"{source}:{line}: this is not valid UTF-8; it may be a legacy encoding, or UTF-16 "
            "that is cut short or without a byte-order mark; save the file as UTF-8"
        )
    return normalise_text(str(text))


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
