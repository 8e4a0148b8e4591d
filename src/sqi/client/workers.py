"""The client's methods for workers."""

from collections.abc import Iterator

from sqi.client.calls import Calls
from sqi.client.lookup import pick
from sqi.client.transport import encode, segment
from sqi.model.states import WorkerStatus
from sqi.protocol.api import Lending, Page, Worker, WorkerChanged, WorkerDetail


class WorkerCalls(Calls):
    def workers(self, *, status: str | None = None) -> Iterator[Worker]:
        return self._api.items("/workers", Page[Worker], {"status": status})

    def worker(self, worker_id: str) -> WorkerDetail:
        return self._api.get(f"/workers/{segment(worker_id)}", WorkerDetail)

    def find_worker(self, name_or_id_prefix: str) -> WorkerDetail:
        return self.worker(pick("worker", name_or_id_prefix, list(self.workers())).id)

    def disable_worker(self, worker_id: str) -> WorkerStatus:
        """Give it no more tasks. Those that it runs go on."""
        return self._change_worker(worker_id, "disable")

    def enable_worker(self, worker_id: str) -> WorkerStatus:
        return self._change_worker(worker_id, "enable")

    def evict_worker(self, worker_id: str) -> WorkerStatus:
        """Disable it, and have it hand back its running tasks at no cost to them."""
        return self._change_worker(worker_id, "evict")

    def lend_worker(self, worker_id: str, lending: Lending) -> WorkerDetail:
        """Replaces all that an admin has set for it. None leaves a field to its own settings."""
        answer = self._api.send(
            "PUT", f"/workers/{segment(worker_id)}/lending", body=encode(lending)
        )
        return self._api.decode(answer, WorkerDetail)

    def release_worker(self, worker_id: str) -> WorkerStatus:
        """End its quarantines."""
        return self._change_worker(worker_id, "release")

    def revoke_worker(self, worker_id: str) -> None:
        """Void its credential. Its link closes, and its tasks go to other workers."""
        self._api.send("POST", f"/workers/{segment(worker_id)}/revoke")

    def remove_worker(self, worker_id: str) -> None:
        self._api.send("DELETE", f"/workers/{segment(worker_id)}")

    def _change_worker(self, worker_id: str, action: str) -> WorkerStatus:
        answer = self._api.send("POST", f"/workers/{segment(worker_id)}/{action}")
        return self._api.decode(answer, WorkerChanged).status
