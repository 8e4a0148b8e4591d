"""What a step asks of a worker. Names are lower case; values stay as they were typed."""

from msgspec import Struct

DEFAULT_ID = "default"  # of the farm and of the queue that exist from the start

VCPU = "amount.worker.vcpu"
MEMORY_MIB = "amount.worker.memory"
GPU = "amount.worker.gpu"
GPU_MEMORY_MIB = "amount.worker.gpu.memory"
SCRATCH_GIB = "amount.worker.disk.scratch"

OS_FAMILY = "attr.worker.os.family"
OS_VERSION = "attr.worker.os.version"
OS_ID = "attr.worker.os.id"
CPU_ARCH = "attr.worker.cpu.arch"
GPU_VENDOR = "attr.worker.gpu.vendor"
GPU_MODEL = "attr.worker.gpu.model"
COMPUTE_LOCATION = "attr.worker.computelocation"
UPLOADS = "attr.worker.uploads"  # "true" on a worker that is new enough to fetch a job's files
TAG_PREFIX = "attr.worker.tag."
PORTABLE_TAG_PREFIX = "attr.tag."
POOL_PREFIX = "amount.worker.usagepool."
PORTABLE_POOL_PREFIX = "amount.usagepool."


def canonical_name(name: str) -> str:
    """The one spelling under which a capability is matched."""
    name = name.strip().lower()
    if name.startswith(PORTABLE_TAG_PREFIX):
        return TAG_PREFIX + name.removeprefix(PORTABLE_TAG_PREFIX)
    if name.startswith(PORTABLE_POOL_PREFIX):
        return POOL_PREFIX + name.removeprefix(PORTABLE_POOL_PREFIX)
    return name


def pool_name(name: str) -> str:
    """The usage pool that an amount's canonical name refers to, or "" if it is no pool."""
    return name.removeprefix(POOL_PREFIX) if name.startswith(POOL_PREFIX) else ""


def tag_key(name: str) -> str:
    """The tag that an attribute's canonical name refers to, or "" if it is no tag."""
    return name.removeprefix(TAG_PREFIX) if name.startswith(TAG_PREFIX) else ""


class AttributeNeed(Struct, frozen=True):
    name: str
    any_of: tuple[str, ...] = ()
    all_of: tuple[str, ...] = ()

    @property
    def first_value(self) -> str:
        return (self.any_of + self.all_of)[0]


class AmountNeed(Struct, frozen=True):
    name: str
    minimum: float = 0.0
    maximum: float | None = None
    is_measured: bool = False  # by the farm; a worker must have it, but it is not reserved


class Sharing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a step's tasks share a worker. 0 stands for no say."""

    # One of these two is set, unless the step states its vCPUs.
    task_count: int = 0
    core_count: int = 0  # of each task
    memory_mb: int = 0  # the least of a share, on a worker that has so much
    gpu_memory_mb: int = 0  # likewise
    tasks_per_gpu: int = 0  # the most


Need = AttributeNeed | AmountNeed


class Requirements(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    attributes: tuple[AttributeNeed, ...] = ()
    amounts: tuple[AmountNeed, ...] = ()
    # The job's. The scheduler judges these, since only it knows which workers serve them.
    farm_id: str = DEFAULT_ID
    queue_id: str = DEFAULT_ID
    sharing: Sharing | None = None

    @property
    def needs(self) -> tuple[Need, ...]:
        return (*self.attributes, *self.amounts)

    @property
    def measured_need(self) -> AmountNeed | None:
        return next((need for need in self.amounts if need.is_measured), None)

    def amount(self, name: str) -> AmountNeed | None:
        """As the template states it."""
        for need in self.amounts:
            if need.name == name and not need.is_measured:
                return need
        return None

    def minimum(self, name: str) -> float:
        need = self.amount(name)
        return need.minimum if need else 0.0
