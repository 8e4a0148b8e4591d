"""Work that may block for long, and that nothing can interrupt."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def start_detached(work: Callable[[], Result]) -> Future[Result]:
    """In a thread that can be left, and delays no exit. Raises RuntimeError if none can start."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, name="sqi-request", daemon=True).start()
    return answer
