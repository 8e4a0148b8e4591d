"""The built-in detectors in validated form, which loads far faster than their YAML.

`python -m sqi.capabilities.snapshot` rewrites it. One that is out of date is ignored.
"""

import os
import zlib
from functools import cache
from pathlib import Path

import msgspec

from sqi.capabilities.detectors import parse_detector
from sqi.capabilities.regexes import Regex
from sqi.capabilities.schema import Detector
from sqi.documents import read_document

BUILTINS_DIR = Path(__file__).parent / "builtins"
SNAPSHOT_FILE = Path(__file__).parent / "snapshot.json"


class _Snapshot(msgspec.Struct):
    sources_crc: int
    detectors: tuple[Detector, ...]


@cache
def builtin_detectors() -> tuple[Detector, ...]:
    return read_snapshot() or parse_builtins()


def read_snapshot() -> tuple[Detector, ...] | None:
    try:
        snapshot = msgspec.json.decode(
            SNAPSHOT_FILE.read_bytes(), type=_Snapshot, dec_hook=lambda _, text: Regex(text)
        )
    except (OSError, msgspec.DecodeError):
        return None
    return snapshot.detectors if snapshot.sources_crc == _sources_crc() else None


def parse_builtins() -> tuple[Detector, ...]:
    documents = (read_document(Path(path)) for path in _source_files())
    return tuple(parse_detector(document, "built-in detector") for document in documents)


def _source_files() -> list[str]:
    names = sorted(name for name in os.listdir(BUILTINS_DIR) if name.endswith(".yaml"))
    return [os.path.join(BUILTINS_DIR, name) for name in names]


def _sources_crc() -> int:
    crc = 0
    for path in _source_files():
        with open(path, "rb", buffering=0) as file:
            # Git may check the files out with Windows line ends.
            crc = zlib.crc32(file.read().replace(b"\r", b""), crc)
    return crc


if __name__ == "__main__":
    _fresh = _Snapshot(_sources_crc(), parse_builtins())
    _encoded = msgspec.json.encode(_fresh, enc_hook=lambda regex: regex.pattern)
    SNAPSHOT_FILE.write_bytes(_encoded.replace(b'{"tag":', b'\n{"tag":') + b"\n")
