"""What one attempt used, as its worker measured it over the task's whole process tree."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Megabytes = Annotated[int, Meta(ge=0, lt=2**31)]


class AttemptUsage(Struct, frozen=True, kw_only=True):
    run_seconds: Seconds  # on the worker's clock, entering the environments included
    cpu_seconds: Seconds
    peak_memory_mb: Megabytes
    peak_gpu_memory_mb: Megabytes | None = None  # None where no driver tells it
    cpu_wait_seconds: Seconds = 0.0  # that its threads were ready to run, but had no core
