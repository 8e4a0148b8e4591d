"""A control group with a memory limit, made below the test's own, for real out-of-memory kills."""

import os
import secrets
import signal
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from sqi.capabilities.probes.cgroup import group_folders
from sqi.capabilities.real_host import RealHost
from tests.support.farm import wait_until


def hog(size_mb):
    """Python code that holds this much memory in the variable `held`."""
    return f"held = b'x' * ({size_mb} << 20)"


@dataclass(frozen=True)
class MemoryGroup:
    folder: Path

    @property
    def launcher(self):
        """Goes before a command, to run that in the group."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.folder / "cgroup.procs")]

    def start_worker(self, farm, name, **options):
        """It detects the group's limit as its memory, unless its settings say otherwise."""
        before, farm.launcher = farm.launcher, self.launcher
        try:
            return farm.start_worker(name, **options)
        finally:
            farm.launcher = before

    def try_to_remove(self):
        for pid in map(int, (self.folder / "cgroup.procs").read_text().split()):
            with suppress(ProcessLookupError):
                if pid:  # 0 stands for a process of another namespace
                    os.kill(pid, signal.SIGKILL)
        with suppress(OSError):
            self.folder.rmdir()
        return not self.folder.exists()


@contextmanager
def memory_group(limit_mb):
    """Skips the test where none can be made. What is left in the group is killed at the end."""
    parent, is_unified = next(group_folders(RealHost(), "memory"))
    group = MemoryGroup(Path(parent, f"sqi-test-{secrets.token_hex(4)}"))
    try:
        group.folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a control group in {parent}: {error}")
    limit = group.folder / ("memory.max" if is_unified else "memory.limit_in_bytes")
    if not limit.exists():
        group.folder.rmdir()
        pytest.skip(f"the groups below {parent} have no memory controller")
    try:
        limit.write_text(str(limit_mb << 20))
        swap = group.folder / ("memory.swap.max" if is_unified else "memory.swappiness")
        if swap.exists():
            swap.write_text("0")
        yield group
    finally:
        wait_until(group.try_to_remove, "the control group to empty")
