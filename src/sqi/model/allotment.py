"""The share of a worker that one attempt holds."""

from msgspec import Struct


class Allotment(Struct, frozen=True, kw_only=True):
    reserved: dict[str, float]  # by amount name
    whole_worker: bool = False
    cpu_count: int = 1
    ram_mb: int = 0
    pool_seats: dict[str, int] = {}  # by the usage pool's name
    gpu_ids: tuple[str, ...] = ()
