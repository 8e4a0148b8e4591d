"""`windows_host CONFIG DATA_DIR`: answers the service manager, and runs the worker."""

import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqi.cli.worker.service.places import Places
from sqi.cli.worker.service.steps import RUN_WORKER
from sqi.errors import InputError

assert sys.platform == "win32"

import servicemanager  # noqa: E402
import win32service  # noqa: E402
import win32serviceutil  # noqa: E402

from sqi.cli.worker.service.windows import NAME  # noqa: E402

_MAX_LOG_BYTES = 10 * 2**20


class Host(win32serviceutil.ServiceFramework):  # type: ignore[misc]
    _svc_name_ = NAME

    def __init__(self, arguments: list[str]) -> None:
        self._must_stop = threading.Event()
        super().__init__(arguments)

    def SvcStop(self) -> None:  # noqa: N802
        self.ReportServiceStatus(win32service.SERVICE_STOP_PENDING, waitHint=30_000)
        self._must_stop.set()

    SvcShutdown = SvcStop

    def SvcDoRun(self) -> None:  # noqa: N802
        places = Places(*map(Path, sys.argv[1:]))
        log = places.data_dir / "worker.log"
        try:
            self._run_worker(places, log)
        except Exception:  # a service has no stderr
            _keep_log([traceback.format_exc().encode()], log)
            raise

    def _run_worker(self, places: Places, log: Path) -> None:
        python = (sys.executable, "-X", "utf8")
        worker = subprocess.Popen(
            [*python, *RUN_WORKER, *places.start_arguments, "--exit-with-parent"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
        assert worker.stdin
        assert worker.stdout
        copier = threading.Thread(target=_keep_log, args=(worker.stdout, log), daemon=True)
        copier.start()
        while worker.poll() is None:
            if self._must_stop.wait(0.5):
                worker.stdin.close()
                worker.wait()
        copier.join(timeout=2)
        if not self._must_stop.is_set() and worker.returncode not in (0, InputError.exit_status):
            os._exit(1)  # Windows restarts a service that ends without saying so


def _keep_log(lines: Iterable[bytes], log: Path) -> None:
    for line in lines:
        with suppress(OSError):  # a full disk must not block the worker
            with open(log, "ab") as file:
                file.write(line)
            if log.stat().st_size > _MAX_LOG_BYTES:
                log.replace(log.with_suffix(".log.old"))


if __name__ == "__main__":
    servicemanager.Initialize(NAME, None)
    servicemanager.PrepareToHostSingle(Host)
    servicemanager.StartServiceCtrlDispatcher()
