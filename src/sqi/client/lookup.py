"""Finds a job, token or worker by its id, its name or the start of its id."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from sqi.errors import InputError, NotFoundError


class _HasIdAndName(Protocol):
    id: str
    name: str


Named = TypeVar("Named", bound=_HasIdAndName)

CANDIDATES_SHOWN = 5
_LISTINGS = {
    "recipient": "sqi notify list",
    "job": "sqi jobs",
    "token": "sqi tokens list",
    "worker": "sqi workers",
}


def pick(kind: str, typed: str, candidates: Sequence[Named], *, by_name: bool = True) -> Named:
    """A whole id wins over a name, and a name over the start of an id."""
    wanted = typed.strip().casefold()
    if not wanted:
        raise InputError(f"the {kind} is empty. Give its id, or the start of its id.")
    matches = (
        [each for each in candidates if each.id.casefold() == wanted]
        or [each for each in candidates if by_name and each.name.casefold() == wanted]
        or [each for each in candidates if each.id.casefold().startswith(wanted)]
    )
    if not matches:
        what = "is named, or has an id that starts with," if by_name else "id starts with"
        raise NotFoundError(f"no {kind} {what} {typed!r}. `{_LISTINGS[kind]}` lists them.")
    if len(matches) > 1:
        rows = [f"  {each.id}  {each.name}" for each in matches[:CANDIDATES_SHOWN]]
        if len(matches) > CANDIDATES_SHOWN:
            rows.append("  and more")
        heading = f"{typed!r} fits several {kind}s. Give more of the id:"
        raise InputError("\n".join([heading, *rows]))
    return matches[0]
