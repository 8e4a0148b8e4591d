"""What an attempt's processes use, and whether one of them ran out of memory."""

from sqi.worker.execution.runner.metering.meter import Measured, Meter
from sqi.worker.execution.runner.metering.out_of_memory import shield_agent

__all__ = ["Measured", "Meter", "shield_agent"]
