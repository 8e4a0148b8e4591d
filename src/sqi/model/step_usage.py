"""What a step's attempts have shown that its tasks need."""

from msgspec import Struct


class StepUsage(Struct, frozen=True, kw_only=True):
    peak_memory_mb: int = 0  # 0 until it is known
