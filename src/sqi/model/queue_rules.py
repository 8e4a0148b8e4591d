"""Who may put a job into a queue, and with what priority."""

from collections.abc import Sequence
from typing import NamedTuple

from sqi.errors import ForbiddenError
from sqi.formatting import some_of
from sqi.model.catalog import Queue

_NAMES_SHOWN = 5


class Person(NamedTuple):
    name: str
    steers: bool = False  # anybody's jobs, so no rule of a queue binds them
    pins_priority: bool = False  # a job's owner cannot undo their change


def plain_name(name: str) -> str:
    """Equal for names that people would take for the same."""
    return name.strip().casefold()


def may_enter(allowed: Sequence[str], person: Person) -> bool:
    return not allowed or person.steers or plain_name(person.name) in map(plain_name, allowed)


def check_entry(queue: Queue, person: Person) -> None:
    allowed = queue.allowed_submitters
    if not may_enter(allowed, person):
        raise ForbiddenError(
            f"queue: {queue.name} takes jobs only from {some_of(allowed, _NAMES_SHOWN)}, and you "
            f"are {person.name}; choose another queue, or ask an admin to allow you"
        )


def priority_in(queue: Queue, person: Person, priority: int, *, is_chosen: bool) -> int:
    """One that nobody chose, such as the default, is lowered to the cap and never refused."""
    cap = queue.max_priority
    if cap is None or priority <= cap:
        return priority
    if not is_chosen:
        return cap
    if not person.steers:
        raise ForbiddenError(
            f"priority: {priority} is above {cap}, the most that queue {queue.name} lets a "
            f"submitter give; give {cap} or less, or ask a wrangler or an admin to raise it"
        )
    return priority
