"""One server for many tests in turn, emptied after each."""

from contextlib import ExitStack, contextmanager

from sqi.connect.local import LocalServer, announce_local_server
from tests.support.farm import TERMINAL, Farm

# In an order in which their items can be deleted.
COLLECTIONS = ("/jobs", "/workers", "/queues", "/farms", "/usage-pools", "/storage-locations")
COMPARED = (*COLLECTIONS, "/compute-locations", "/products", "/tokens")


class SharedServer:
    def __init__(self, make_folder):
        self._make_folder = make_folder
        self._stack = ExitStack()
        self._owner = None

    def close(self):
        self._stack.close()
        self._owner = None

    @contextmanager
    def farm_in(self, root):
        """A farm with its own folder and workers. Its `server` is None, so it cannot stop it."""
        owner = self._owner or self._start()
        (owner.root / "server.out").write_text("")
        (root / "server.out").symlink_to(owner.root / "server.out")
        announce_local_server(LocalServer(owner.url, str(owner.server_dir)))
        with Farm(root) as farm:
            for name in ("server_dir", "database_url", "url", "admin_token"):
                setattr(farm, name, getattr(owner, name))
            farm.api = farm.client(farm.admin_token)
            yield farm
        # A server that cannot be brought back to its first state is replaced.
        if owner.server.poll() is not None or self._empty() != self._first_state:
            self.close()

    def _start(self):
        root = self._make_folder()
        self._owner = self._stack.enter_context(Farm(root, env={"HOME": str(root)}))
        self._owner.start_server()
        self._first_state = self._state()
        return self._owner

    def _state(self):
        answers = {path: self._owner.get(path) for path in COMPARED}
        return {path: it if isinstance(it, list) else it["items"] for path, it in answers.items()}

    def _empty(self):
        api, state = self._owner.api, self._state()
        for worker in state["/workers"]:
            api.post(f"/workers/{worker['id']}/revoke")  # which ends its attempts at once
        for job in state["/jobs"]:
            if job["status"] not in TERMINAL:
                api.post(f"/jobs/{job['id']}/cancel")
        for path in COLLECTIONS:
            first_ids = {item["id"] for item in self._first_state[path]}
            for item in state[path]:
                if item["id"] not in first_ids:
                    api.delete(f"{path}/{item['id']}")
        return self._state()
