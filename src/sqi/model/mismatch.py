"""The ways in which a worker can fail one requirement."""

from dataclasses import dataclass

from sqi.model.requirements import AmountNeed, AttributeNeed


@dataclass(frozen=True, slots=True)
class Absent:
    need: AttributeNeed


@dataclass(frozen=True, slots=True)
class WrongValue:
    need: AttributeNeed
    offered: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class NotReported:
    need: AmountNeed


@dataclass(frozen=True, slots=True)
class TooLittle:
    need: AmountNeed
    offered: float


Mismatch = Absent | WrongValue | NotReported | TooLittle
