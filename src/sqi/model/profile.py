"""What a worker reports about itself. Each report replaces the one before."""

from msgspec import Struct

MANUAL_SOURCE = "manual"


class Tag(Struct, frozen=True):
    value: str
    source: str  # auto, builtin:<tag>, custom or manual


class Gpu(Struct, frozen=True):
    id: str  # unique on its worker, and the same from one scan to the next
    vendor: str = ""
    model: str = ""
    vram_mb: int = 0  # 0 when unknown


class WorkerProfile(Struct, frozen=True, kw_only=True):
    name: str
    hostname: str = ""
    compute_location: str = ""
    tags: dict[str, Tag] = {}
    cpu_count: int = 1
    ram_mb: int = 0  # 0 when unknown
    gpus: tuple[Gpu, ...] = ()  # the primary one first
    arch: str = ""  # x86_64 or arm64
    os_id: str = ""
    scratch_mb: int = 0
    attributes: dict[str, tuple[str, ...]] = {}
    amounts: dict[str, float] = {}
