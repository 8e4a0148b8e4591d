"""Sends a step's plan over a link once, rather than with each task. A preset's is over 100 KB."""

from msgspec.structs import replace

from sqi.model.plan import StepPlan
from sqi.protocol.link import Assign

# Both ends must forget the same plans, so this number is part of the protocol.
_REMEMBERED_PLANS = 16
_LEFT_OUT = StepPlan(job_name="", step_name="", script={}, symbols="")


class PlanMemory:
    """One end of one connection. Every Assign must pass through both ends, in the same order."""

    def __init__(self) -> None:
        self._plans: dict[str, StepPlan] = {}  # by step id, the longest unused first

    def abridge(self, assign: Assign) -> Assign:
        """For the server, if the worker's Hello says `remembers_plans`."""
        is_known = self._plans.get(assign.step_id) is assign.plan
        self._remember(assign)
        return replace(assign, plan=_LEFT_OUT) if is_known else assign

    def restore(self, assign: Assign) -> Assign:
        """For the worker."""
        if assign.plan == _LEFT_OUT and assign.step_id in self._plans:
            assign = replace(assign, plan=self._plans[assign.step_id])
        self._remember(assign)
        return assign

    def _remember(self, assign: Assign) -> None:
        self._plans.pop(assign.step_id, None)
        self._plans[assign.step_id] = assign.plan
        if len(self._plans) > _REMEMBERED_PLANS:
            del self._plans[next(iter(self._plans))]
