"""The most GPU memory that each attempt's processes held together, as NVML tells it.

One thread asks one child process for all of the worker's attempts. Nothing waits for either, so a
driver that hangs or crashes costs only the figure.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import psutil
from msgspec.structs import replace

from sqi.capabilities.native import isolation, nvml_watcher
from sqi.capabilities.real_host import RealHost
from sqi.protocol.link import Assign, Finished

logger = logging.getLogger(__name__)

INTERVAL_S = 0.25
_IDLE_S = 10.0  # then the child ends, since a driver that is in use cannot be upgraded
_decode_answer = msgspec.json.Decoder(dict[int, int]).decode


def _find_nvml() -> str:
    if sys.platform == "win32":
        from sqi.capabilities.probes.gpu_windows import nvml_path

        return nvml_path(RealHost())
    else:  # noqa: RET505 (mypy follows only whole platform branches)
        from sqi.capabilities.probes.gpu_linux import nvml_path

        return nvml_path(RealHost(), has_cards=os.path.exists("/dev/nvidiactl"))


@dataclass(slots=True)
class _Peak:
    size_bytes: int = 0


class GpuMeter:
    def __init__(self) -> None:
        self._peaks: dict[int, _Peak] = {}  # by the runner's pid
        self._lock = threading.Lock()
        self._is_watching = False
        self._resumes_at = 0.0  # after a failure

    def begin(self, runner_pid: int, assign: Assign) -> None:
        if not assign.allotment.gpu_ids:
            return
        with self._lock:
            self._peaks[runner_pid] = _Peak()
            if not self._is_watching and time.monotonic() >= self._resumes_at:
                with suppress(RuntimeError):  # no thread can start
                    threading.Thread(target=self._watch, name="gpu-memory", daemon=True).start()
                    self._is_watching = True

    def end(self, runner_pid: int, result: Finished) -> Finished:
        """The result with its figure, if NVML has named any of the attempt's processes."""
        peak = self._peaks.get(runner_pid)
        self.forget(runner_pid)
        if not (peak and peak.size_bytes and result.usage):
            return result
        size_mb = min(-(-peak.size_bytes // 2**20), 2**31 - 1)
        return replace(result, usage=replace(result.usage, peak_gpu_memory_mb=size_mb))

    def forget(self, runner_pid: int) -> None:
        with self._lock:
            self._peaks.pop(runner_pid, None)

    def _watch(self) -> None:
        try:
            if library := _find_nvml():
                self._ask_until_idle(library)
                return
        except (OSError, msgspec.DecodeError):
            logger.warning("NVML does not answer, so GPU memory is not measured for a while")
        with self._lock:
            self._is_watching, self._resumes_at = False, time.monotonic() + isolation.REUSE_S

    def _ask_until_idle(self, library: str) -> None:
        script = (nvml_watcher.__file__, str(isolation.DEADLINE_S), library)
        with subprocess.Popen(
            [sys.executable, "-I", "-S", *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ) as child:
            assert child.stdin is not None
            assert child.stdout is not None
            needed_at = time.monotonic()
            while True:
                with self._lock:
                    # A copy, so that an answer never counts for an attempt that began after it.
                    peaks = dict(self._peaks)
                    if not peaks and time.monotonic() - needed_at > _IDLE_S:
                        self._is_watching = False
                        return
                if peaks:
                    os.write(child.stdin.fileno(), b"\n")
                    _share_out(_decode_answer(child.stdout.readline()), peaks)
                    needed_at = time.monotonic()
                time.sleep(INTERVAL_S)


def _share_out(bytes_by_pid: dict[int, int], peaks: dict[int, _Peak]) -> None:
    totals: Counter[int] = Counter()
    for pid, size_bytes in bytes_by_pid.items():
        with suppress(psutil.Error, ValueError, OverflowError):
            for ancestor in psutil.Process(pid).parents():
                totals[ancestor.pid] += size_bytes
    for runner_pid, peak in peaks.items():
        peak.size_bytes = max(peak.size_bytes, totals[runner_pid])
