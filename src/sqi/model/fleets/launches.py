"""Launches that a fleet has made together."""

from msgspec import Struct


class Batch(Struct, frozen=True):
    """They share a join token, which lasts for as long as one of them is awaited."""

    first_number: int
    count: int
    token_id: str
    made_at: float

    @property
    def numbers(self) -> range:
        return range(self.first_number, self.first_number + self.count)
