"""The latest `sqi check` of the saved file."""

from typing import Any

from .command import Run
from .request import Shot


class SceneCheck:
    """One runs at a time, since each loads the whole scene."""

    def __init__(self) -> None:
        self.answer: dict[str, Any] | None = None
        self.error = ""
        self._wanted: Shot | None = None
        self._run: Run | None = None
        self._is_outdated = False

    @property
    def is_busy(self) -> bool:
        return self._run is not None or self._is_outdated

    def want(self, shot: Shot) -> None:
        if shot != self._wanted:
            self.forget()
            self._wanted, self._is_outdated = shot, True

    def forget(self) -> None:
        self.answer, self.error, self._wanted, self._is_outdated = None, "", None, False
        if self._run:
            self._run.stop()

    def failing_kinds(self, shot: Shot) -> tuple[str, ...]:
        problems = self.answer["problems"] if self.answer and shot == self._wanted else []
        return tuple(sorted({it["kind"] for it in problems if it["is_failure"]}))

    def advance(self, *, may_start: bool) -> None:
        if self._run and self._run.has_ended():
            if self._wanted and not self._is_outdated:
                self.answer = self._run.answer
                self.error = "" if self.answer else self._run.error
            self._run = None
        if may_start and self._wanted and self._is_outdated and not self._run:
            self._run, self._is_outdated = Run("check", *self._wanted.arguments(), "--json"), False
