"""What the server tells a fleet's controller. Sets of launch numbers are text, as in `1-41,43`."""

from dataclasses import dataclass, field

from sqi.model.ranges import IndexSet


@dataclass(kw_only=True, slots=True)
class AwaitedLaunches:
    numbers: str
    age_seconds: float


@dataclass(kw_only=True, slots=True)
class IdleWorkers:
    count: int
    seconds_left: float | None = None  # of their allocations, if those end


@dataclass(kw_only=True, slots=True)
class FleetSupply:
    name: str
    launch_prefix: str = ""
    digest: str = ""  # of the settings that all this is known for
    is_controlled: bool = False
    is_learned: bool = False
    next_number: int = 1
    current_from: int = 1  # lower numbers were launched with other settings
    start_seconds: float = 0  # from a launch until its worker joins; 0 if unknown
    failure_count: int = 0
    retry_in_seconds: float = 0
    probing_from: int = 0  # the first number after the last failure
    awaited: list[AwaitedLaunches] = field(default_factory=list)
    known: str = ""  # the launches whose workers the farm knows
    connected: str = ""
    idle: list[IdleWorkers] = field(default_factory=list)  # the least time left first

    @property
    def awaited_numbers(self) -> IndexSet:
        return IndexSet.parse(",".join(it.numbers for it in self.awaited))

    @property
    def highest_known(self) -> int:
        return max((run.stop - 1 for run in IndexSet.parse(self.known).runs()), default=0)


@dataclass(kw_only=True, slots=True)
class Limit:
    """What is left of a pool, of a queue's or farm's cap, or of a job's `max_workers`."""

    name: str
    left: int
    counts_workers: bool = False  # and not tasks


@dataclass(kw_only=True, slots=True)
class WaitingWork:
    """Tasks of one step that wait for nothing but a worker, and that some fleet could run."""

    job_id: str
    job_name: str
    step: str
    task_count: int
    chunk_size: int = 1  # how many of them a slot takes at once
    running_count: int = 0
    task_seconds: float = 0  # as measured; 0 if unknown
    needed_seconds: float = 0  # of an allocation
    takes_any_worker: bool = True  # if not, those that are idle may be ruled out
    slots: dict[str, int]  # how many a worker runs at once, by each fleet that fits
    uses: dict[str, int] = field(default_factory=dict)  # of each limit, by its key


@dataclass(kw_only=True, slots=True)
class FleetDemand:
    fleets: list[FleetSupply]
    work: list[WaitingWork]  # the most urgent first
    limits: dict[str, Limit]
    unfit_task_count: int = 0  # these wait too, and no fleet could run them
