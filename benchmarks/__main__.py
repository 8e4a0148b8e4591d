"""Runs the benchmarks named, or all, and prints a table. Exits with 1 if a target is missed."""

import importlib
import sys

NAMES = [
    "tasks",
    "blender",
    "scale",
    "size",
    "frames",
    "idle",
    "soak",
    "pages",
    "loop",
    "failover",
    "transfers",
    "fleets",
]


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|", flush=True)
    has_missed = False
    for name in names or NAMES:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            print(row, flush=True)
            has_missed |= row.is_met is False
    sys.exit(has_missed)


if __name__ == "__main__":
    main(sys.argv[1:])
