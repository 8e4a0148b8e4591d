"""`sqi-worker capabilities`, with every built-in, beside a bare interpreter start.

Exits with 1 if the command misses its target or imports a library that only a farm needs.
"""

import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PAIR_COUNT = 41
TARGET_RATIO = 12
FARM_LIBRARIES = {
    *("sqi.server", "sqi.store", "sqi.scheduler", "sqi.templates", "openjd", "pydantic"),
    *("fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "httpx", "websockets"),
}
BARE = [sys.executable, "-c", "pass"]
COMMAND = [str(Path(sysconfig.get_path("scripts")) / "sqi-worker"), "capabilities"]


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float


def run(command: list[str], home: str, **variables: str) -> str:
    """What the command wrote to stderr."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("SQI_")}
    # An installed package has its bytecode, so a checkout may keep its own too.
    environment = inherited | {"HOME": home, "PYTHONDONTWRITEBYTECODE": ""} | variables
    return subprocess.run(
        command, check=True, capture_output=True, text=True, cwd=home, env=environment
    ).stderr


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], home: str) -> Cost:
    cpu_before_s, started_s = children_cpu_s(), time.perf_counter()
    run(command, home)
    return Cost(children_cpu_s() - cpu_before_s, time.perf_counter() - started_s)


def imported_modules(home: str) -> set[str]:
    profile = run(COMMAND, home, PYTHONPROFILEIMPORTTIME="1")
    return {line.rpartition("|")[2].strip() for line in profile.splitlines()}


def compare(label: str, pairs_s: list[tuple[float, float]]) -> float:
    # The two runs of a pair meet the same load from the rest of the machine.
    ratio = statistics.median(command_s / bare_s for bare_s, command_s in pairs_s)
    bare_s, command_s = map(statistics.median, zip(*pairs_s, strict=True))
    print(f"{label}: {command_s * 1000:.0f} ms against {bare_s * 1000:.1f} ms, {ratio:.1f} times")
    return ratio


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        unwanted = sorted(imported_modules(home) & FARM_LIBRARIES)  # also fills the caches
        pairs = [(measure(BARE, home), measure(COMMAND, home)) for _ in range(PAIR_COUNT)]
    print(f"sqi-worker capabilities against python -c pass; the target is {TARGET_RATIO} times")
    ratio = compare("CPU time", [(bare.cpu_s, command.cpu_s) for bare, command in pairs])
    compare("Wall time", [(bare.wall_s, command.wall_s) for bare, command in pairs])
    print(f"Server and OpenJD libraries imported: {', '.join(unwanted) or 'none'}")
    sys.exit(1 if unwanted or ratio > TARGET_RATIO else 0)


if __name__ == "__main__":
    main()
