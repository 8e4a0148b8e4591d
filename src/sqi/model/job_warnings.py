"""A job's doubts. They never change its status."""

import re
from collections.abc import Iterable

from msgspec import Struct

DEFAULT_KIND = "task"
# Each version of the scene that tasks have read is a group of this kind.
MIXED_VERSIONS = "mixed-versions"
SKIPPED = "skipped"
KIND_PATTERN = r"[a-z][a-z0-9-]{0,39}"
MAX_MESSAGE_CHARS = 1000


class JobWarning(Struct, frozen=True):
    """All the reports of one kind and text. A submission gives only those two."""

    kind: str
    message: str
    frames: str = ""  # such as 1-3,7; only the first few runs
    count: int = 1  # one for each frame that has it, and for each task that has it without a frame


def worth_showing(groups: Iterable[JobWarning]) -> tuple[JobWarning, ...]:
    """A single version of the scene is no cause for doubt."""
    groups = tuple(groups)
    others = tuple(it for it in groups if it.kind != MIXED_VERSIONS)
    return groups if len(groups) - len(others) > 1 else others


def tidy(kind: str, message: str) -> tuple[str, str]:
    """One line within the limits, which every database stores unchanged."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", message).strip()
    if len(text) > MAX_MESSAGE_CHARS:
        text = text[: MAX_MESSAGE_CHARS - 3] + "..."
    return kind if re.fullmatch(KIND_PATTERN, kind) else DEFAULT_KIND, text
