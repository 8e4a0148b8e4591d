"""One job, from the click to its last frame on this machine."""

import time
import uuid
from typing import Any

from .command import Run
from .request import Request

_ENDED = ("completed", "failed", "canceled")
# Each look starts a process, so an older job is looked at less often.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 10.0


class FarmJob:
    def __init__(self, request: Request) -> None:
        self.key = uuid.uuid4().hex  # by which buttons name it, before the farm gives it an id
        self.request = request
        self.job: dict[str, Any] | None = None  # as `sqi job --json` gave it
        self.errors: dict[str, str] = {}  # the latest failure of each command
        self.has_outputs_here = False
        self._runs = {"submit": Run("submit", *request.arguments(), "--json")}
        self._is_withdrawn = False
        self._changed_at = time.monotonic()
        self._look_at: float | None = None

    @property
    def is_sending(self) -> bool:
        return "submit" in self._runs

    @property
    def is_fetching(self) -> bool:
        return "download" in self._runs

    @property
    def is_on_farm(self) -> bool:
        return self.job is not None and self.job["status"] not in _ENDED

    @property
    def is_busy(self) -> bool:
        return bool(self._runs) or self._look_at is not None

    @property
    def latest_note(self) -> str:
        """Such as how much has been uploaded."""
        notes = self._runs["submit"].notes if self.is_sending else []
        return next((it for it in reversed(notes) if not it.startswith(("warning:", " "))), "")

    def order(self, command: str) -> None:
        """Runs `sqi COMMAND JOB`, unless that is under way."""
        if self.job and command not in self._runs:
            self.errors.pop(command, None)
            flags = ["--wait", "--json"] if command == "download" else []
            self._runs[command] = Run(command, self.job["id"], *flags)

    def cancel(self) -> None:
        if not self.is_sending:
            self.order("cancel")
            return
        self._is_withdrawn = True
        run = self._runs["submit"]
        # Once the job exists, its id is needed to cancel it.
        if not run.has_ended() and not any(it.startswith("Submitted ") for it in run.notes):
            run.stop()

    def stop(self, *commands: str) -> None:
        for command in commands:
            if run := self._runs.get(command):
                run.stop()

    def advance(self) -> None:
        for command, run in list(self._runs.items()):
            if run.has_ended():
                del self._runs[command]
                self._take_result(command, run)
        is_due = self._look_at is not None and time.monotonic() >= self._look_at
        if is_due and self.job and "job" not in self._runs:
            self._look_at = None
            self._runs["job"] = Run("job", self.job["id"], "--json")

    def _take_result(self, command: str, run: Run) -> None:
        if command == "submit":
            self._take_submission(run)
        elif command == "job":
            self._take_look(run)
        elif command == "download":
            self.has_outputs_here = run.status == 0
            # It lists its files once it has them all, though the job may have failed.
            if run.status != 0 and not run.stdout:
                self.errors[command] = run.error
            self._look_at = 0
        elif run.status != 0:
            self.errors[command] = run.error
        elif command == "ui":
            # A label cannot be copied, so the link itself would not help.
            if self.job and any(it.startswith("No browser") for it in run.notes):
                command_line = f"sqi ui {self.job['id'][:8]}"
                self.errors[command] = f"No browser opens here. `{command_line}` prints a link."
        else:
            self._changed_at, self._look_at = time.monotonic(), 0
            if command == "retry":
                self._fetch()

    def _take_submission(self, run: Run) -> None:
        self.job = run.answer
        if self.job is None:
            self.errors["submit"] = "You stopped it." if self._is_withdrawn else run.error
            return
        self._changed_at, self._look_at = time.monotonic(), 0
        if self._is_withdrawn:
            self.order("cancel")
        else:
            self._fetch()

    def _take_look(self, run: Run) -> None:
        if run.answer:
            self.job = run.answer
            self.errors.pop("job", None)
            # A retry may have come from elsewhere, or as the last download was ending.
            is_unfetched = run.answer["status"] == "completed" and not self.has_outputs_here
            if (self.is_on_farm or is_unfetched) and "download" not in self.errors:
                self._fetch()
        else:
            self.errors["job"] = run.error
        if self._look_at is None and (self.is_on_farm or not run.answer):
            now = time.monotonic()
            pause_s = min(_SHORTEST_PAUSE_S + (now - self._changed_at) / 20, _LONGEST_PAUSE_S)
            self._look_at = now + pause_s

    def _fetch(self) -> None:
        if self.request.sends_files:
            self.has_outputs_here = False
            self.order("download")
