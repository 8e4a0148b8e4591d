"""A launch's name says whose it is: `cpu-3fa9c1-17` is the fleet, the farm's mark and a number."""

import re
from typing import NamedTuple

MAX_FLEETS = 100
MAX_FLEET_WORKERS = 100_000
MAX_LAUNCH_NUMBER = 10**12 - 1
MAX_FOUND_NUMBER = MAX_LAUNCH_NUMBER // 2  # numbering goes on from one that is found, up to this
# Kubernetes and the clouds take such a name, with room left for the rest of a launch's.
FLEET_NAME = "[a-z](?:[a-z0-9-]{0,28}[a-z0-9])?"
NAME_RULE = "use up to 30 letters, digits and hyphens, from a letter to a letter or digit"

_LAUNCH = re.compile(rf"(({FLEET_NAME})-[0-9a-f]{{6}}-)([1-9][0-9]{{0,11}})")


def is_fleet_name(name: str) -> bool:
    return bool(re.fullmatch(FLEET_NAME, name))


def launch_prefix(fleet_name: str, mark: str) -> str:
    return f"{fleet_name}-{mark}-"


def prefix_of(name_or_prefix: str) -> str:
    return name_or_prefix.rstrip("0123456789")


class LaunchName(NamedTuple):
    fleet: str
    prefix: str
    number: int


def read_launch_name(name: str) -> LaunchName | None:
    """None if no fleet would give that name."""
    match = _LAUNCH.fullmatch(name)
    return LaunchName(match[2], match[1], int(match[3])) if match else None


def launch_number(prefix: str, name: str) -> int | None:
    """None if the name is not of that fleet."""
    launch = read_launch_name(name)
    return launch.number if launch and launch.prefix == prefix else None
