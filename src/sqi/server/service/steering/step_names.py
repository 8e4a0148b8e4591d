"""The step that a request names."""

from sqi.errors import InputError
from sqi.formatting import some_of


def order_of_step(typed: str, names: list[str]) -> int:
    """Case and surrounding spaces matter only where they tell two steps apart."""
    if typed in names:
        return names.index(typed)
    alike = [order for order, it in enumerate(names) if it.casefold() == typed.strip().casefold()]
    if len(alike) != 1:
        raise InputError(f"step: the job has no {typed[:80]!r}; it has {some_of(names, 10)}")
    return alike[0]
