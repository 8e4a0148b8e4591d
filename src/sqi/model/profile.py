"""What a worker reports about itself. Each report replaces the one before."""

from itertools import chain

from msgspec import Struct

MANUAL_SOURCE = "manual"
MAX_CAPABILITIES = 2000
MAX_TEXT_LENGTH = 1024


class Tag(Struct, frozen=True):
    value: str
    source: str  # auto, builtin:<tag>, custom or manual
    evidence: str = ""  # what detection found


class Gpu(Struct, frozen=True):
    id: str  # unique on its worker, and the same from one scan to the next
    vendor: str = ""
    model: str = ""
    vram_mb: int = 0  # 0 when unknown


class Plugin(Struct, frozen=True):
    """An add-on, module or package of one install. Whatever is unknown is empty."""

    name: str  # as in its tag, after the application's
    version: str = ""  # as in the version tag
    full_version: str = ""
    location: str = ""  # the file that declares it

    def tags(self, application: str) -> tuple[str, ...]:
        tag = f"{application}-{self.name}"
        return (tag, f"{tag}-{self.version}") if self.version else (tag,)


class Install(Struct, frozen=True):
    """One copy of an application. Whatever is unknown is empty."""

    location: str  # what detection matched
    version: str = ""  # as in the version tag
    full_version: str = ""
    program: str = ""  # the file that starts it in batch mode
    program_dir: str = ""  # the folder to put first on a task's PATH
    plugins: tuple[Plugin, ...] = ()


class WorkerProfile(Struct, frozen=True, kw_only=True):
    name: str
    hostname: str = ""
    compute_location: str = ""
    farm_id: str = ""  # the id or name of the only farm that it serves, or empty for all
    queue_id: str = ""  # likewise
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
    is_short_lived: bool = False  # so the farm forgets it once it has gone
    takes_uploads: bool = False
    keeps_hours: bool = False  # it is new enough to be lent on terms


def find_excess(profile: WorkerProfile) -> str | None:
    """The limit that a profile passes, with the fix. Every profile stays in a server's memory."""
    count = len(profile.tags) + len(profile.attributes) + len(profile.amounts)
    if count > MAX_CAPABILITIES:
        return (
            f"the worker has {count:,} tags, attributes and amounts, and the limit is "
            f"{MAX_CAPABILITIES:,}; remove some, or narrow the detector that gives them"
        )
    texts = chain(
        (profile.name, profile.hostname, profile.compute_location),
        (profile.farm_id, profile.queue_id),
        chain(profile.tags, profile.attributes, profile.amounts),
        (tag.value for tag in profile.tags.values()),
        chain.from_iterable(profile.attributes.values()),
    )
    if len(longest := max(texts, key=len)) > MAX_TEXT_LENGTH:
        return (
            f"the worker's name, tag or value {longest[:30]!r}... has {len(longest):,} characters, "
            f"and the limit is {MAX_TEXT_LENGTH:,}; shorten it"
        )
    return None
