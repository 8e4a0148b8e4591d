"""One reason why a step waits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reason:
    kind: str
    message: str
    needs_action: bool = False  # the step will wait until somebody changes something
