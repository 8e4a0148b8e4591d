"""Applies one action to each of a command's arguments."""

import sys
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from sqi.cli.common.terminal import note, say
from sqi.cli.user import wording
from sqi.errors import ConflictError, ForbiddenError, InputError, NotFoundError, SqiError
from sqi.protocol.api import Job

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
    if not try_each(subjects.values(), action, is_alone=len(subjects) == 1):
        sys.exit(1)


def try_each(
    subjects: Iterable[Subject], action: Callable[[Subject], str | None], *, is_alone: bool
) -> bool:
    """Print what each action reports, and return whether none was refused.

    Input that does not suit a subject is bad usage only if that subject was named alone.
    """
    any_refused = False
    for subject in subjects:
        try:
            report = action(subject)
        except (ConflictError, ForbiddenError, InputError, NotFoundError) as error:
            if is_alone:
                raise
            _note_refusal(subject, error)
            any_refused = True
        else:
            if report is not None:
                say(report)
    return not any_refused


def _note_refusal(subject: object, error: SqiError) -> None:
    place = ""
    if isinstance(subject, Job) and wording.short_id(subject.id) not in str(error):
        place = f"job {wording.title(subject)}: "
    for line in f"error: {place}{error}".split("\n"):
        note(line)
