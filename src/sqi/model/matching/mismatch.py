"""The ways in which a worker can fail one requirement."""

from dataclasses import dataclass

from sqi.model.matching.requirements import AmountNeed, AttributeNeed
from sqi.model.versions import Version


@dataclass(frozen=True, slots=True)
class Absent:
    need: AttributeNeed


@dataclass(frozen=True, slots=True)
class WrongValue:
    need: AttributeNeed
    offered: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class WrongVersion:
    need: AttributeNeed
    offered: tuple[Version, ...]  # none when it has the application in an unknown version


@dataclass(frozen=True, slots=True)
class NotReported:
    need: AmountNeed


@dataclass(frozen=True, slots=True)
class TooLittle:
    need: AmountNeed
    offered: float


Mismatch = Absent | WrongValue | WrongVersion | NotReported | TooLittle
