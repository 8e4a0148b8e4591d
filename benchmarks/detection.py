"""`sqi-worker capabilities`, with every built-in, beside a bare interpreter start."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

RUN_COUNT = 31
TARGET_RATIO = 12


def run_s(command: list[str], home: str) -> float:
    # An installed package has its bytecode, so a checkout may keep its own too.
    environment = {**os.environ, "HOME": home, "PYTHONDONTWRITEBYTECODE": ""}
    started_s = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=home, env=environment)
    return time.perf_counter() - started_s


def main() -> None:
    bare = [sys.executable, "-c", "pass"]
    command = [str(Path(sysconfig.get_path("scripts")) / "sqi-worker"), "capabilities"]
    with tempfile.TemporaryDirectory() as home:
        pairs = [(run_s(bare, home), run_s(command, home)) for _ in range(RUN_COUNT)]
    bare_s, command_s = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"sqi-worker capabilities: {command_s * 1000:.0f} ms, {command_s / bare_s:.1f} times "
        f"a bare interpreter ({bare_s * 1000:.1f} ms); the target is at most {TARGET_RATIO}"
    )


if __name__ == "__main__":
    main()
