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


class Install(Struct, frozen=True):
    """One copy of an application. Whatever is unknown is empty."""

    location: str  # what detection matched
    version: str = ""  # as in the version tag
    full_version: str = ""
    program: str = ""  # the file that starts it in batch mode
    program_dir: str = ""  # the folder to put first on a task's PATH


class WorkerProfile(Struct, frozen=True, kw_only=True):
    name: str
    hostname: str = ""
    compute_location: str = ""
    tags: dict[str, Tag] = {}
    installs: dict[str, tuple[Install, ...]] = {}  # by the application's tag, in lower case
    cpu_count: int = 1
    ram_mb: int = 0  # 0 when unknown
    gpus: tuple[Gpu, ...] = ()  # the primary one first
    arch: str = ""  # x86_64 or arm64
    os_id: str = ""
    scratch_mb: int = 0
    attributes: dict[str, tuple[str, ...]] = {}
    amounts: dict[str, float] = {}
