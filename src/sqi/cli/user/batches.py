"""Applies one action to each of a command's arguments."""

import sys
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from sqi.cli.common.terminal import note, say
from sqi.errors import ConflictError, ForbiddenError

Subject = TypeVar("Subject")


def apply_to_each(
    typed: Iterable[str],
    find: Callable[[str], Subject],
    action: Callable[[Subject], str],
    key: Callable[[Subject], str] = attrgetter("id"),
) -> None:
    """Print what each action reports. A refusal does not stop the rest, but the status is 1."""
    # All are looked up first, so that a typo in one name changes nothing.
    subjects = {key(subject): subject for subject in map(find, typed)}
    any_refused = False
    for subject in subjects.values():
        try:
            say(action(subject))
        except (ConflictError, ForbiddenError) as error:
            note(f"error: {error}")
            any_refused = True
    if any_refused:
        sys.exit(1)
