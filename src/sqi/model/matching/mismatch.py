"""The ways in which a worker can fail one requirement."""

from msgspec import Struct

from sqi.model.matching.requirements import AmountNeed, AttributeNeed
from sqi.model.versions import Version


class Absent(Struct, frozen=True, tag_field="kind", tag="absent"):
    need: AttributeNeed


class WrongValue(Struct, frozen=True, tag_field="kind", tag="wrong_value"):
    need: AttributeNeed
    offered: tuple[str, ...]


class WrongVersion(Struct, frozen=True, tag_field="kind", tag="wrong_version"):
    need: AttributeNeed
    offered: tuple[Version, ...]  # none when it has the application in an unknown version


class OtherInstall(WrongVersion, frozen=True, tag="other_install"):
    """It has the plug-in, but not in an install that meets the step's other needs."""

    holders: tuple[str, ...]  # the installs that have it, such as `maya 2024`
    wanted_in: tuple[str, ...]  # those that meet the other needs
    together: tuple[AttributeNeed, ...]  # all that one install must meet


class NotReported(Struct, frozen=True, tag_field="kind", tag="not_reported"):
    need: AmountNeed


class TooLittle(Struct, frozen=True, tag_field="kind", tag="too_little"):
    need: AmountNeed
    offered: float


Mismatch = Absent | WrongValue | WrongVersion | OtherInstall | NotReported | TooLittle
