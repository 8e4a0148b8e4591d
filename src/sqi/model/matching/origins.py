"""Where a step's requirements came from, so that whoever waits knows what to change.

A template says it in a variable of an environment, which keeps it legal OpenJD. Each line is
`NAME: TEXT`, or `NAME VALUE: TEXT` for the requirement of that name which asks for that value.
"""

from collections.abc import Iterable
from itertools import islice

from sqi.model.matching.requirements import AttributeNeed, Need, canonical_name
from sqi.model.plan import StepPlan

ORIGINS_VARIABLE = "SQI_REQUIREMENT_ORIGINS"
MAX_ORIGINS = 50
LONGEST_ORIGIN = 200


def origin_line(name: str, value: str, origin: str) -> str:
    return f"{name} {value}".strip() + f": {origin}"


def find_origins(plan: StepPlan, needs: Iterable[Need]) -> dict[Need, str]:
    """A line that fits no requirement is passed over."""
    lines = (
        line
        for environment in plan.environments
        for line in environment.definition.get("variables", {})
        .get(ORIGINS_VARIABLE, "")
        .splitlines()
    )
    needs = [it for it in needs if isinstance(it, AttributeNeed) or not it.is_measured]
    origins = {}
    for line in islice(lines, MAX_ORIGINS):
        subject, _, origin = line.partition(": ")
        name, _, value = subject.strip().partition(" ")
        for need in needs:
            values = need.any_of + need.all_of if isinstance(need, AttributeNeed) else ()
            if origin.strip() and need.name == canonical_name(name) and value in ("", *values):
                origins[need] = origin.strip()[:LONGEST_ORIGIN]
    return origins
