"""A farm whose transfers pass through relays, with its file store in a folder or on SeaweedFS."""

import uuid
from contextlib import ExitStack

import pytest
from obstore.store import LocalStore

from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.relay import Relay
from tests.support.seaweedfs import BUCKET, environment_for
from tests.support.uploads import noise

ON_S3 = pytest.param(
    "s3", marks=[pytest.mark.slow, pytest.mark.process, pytest.mark.xdist_group("seaweedfs")]
)
only_on_s3 = pytest.mark.parametrize("rig", [ON_S3], indirect=True)
only_in_folder = pytest.mark.parametrize("rig", ["folder"], indirect=True)

# Three packs. Noise travels as it is, so a relay that holds at the mark stops only the last.
SIZE_BYTES = 21_000_000
LARGE = noise(SIZE_BYTES, 7)
MARK = LARGE[-500_000:][:32]
WRITE_LARGE = f"import random; (out / 'a').write_bytes(random.Random(7).randbytes({SIZE_BYTES}))\n"
HASH_LARGE = (
    "import hashlib; (out / 'a').write_bytes(hashlib.sha256((source / 'a').read_bytes()).digest())"
)


class StoreRig:
    def __init__(self, farm, seaweedfs=None):
        self.farm = farm
        self.relay = None  # before the server
        self.store_relay = None
        self.settings = {}
        self._seaweedfs = seaweedfs
        self._folder = uuid.uuid4().hex
        self._stack = ExitStack()

    def __enter__(self):
        if self._seaweedfs:
            self.store_relay = self._stack.enter_context(Relay(self._seaweedfs.url))
            self.farm.env |= environment_for(self.store_relay.url)
            self.settings = {"file_store": f"s3://{BUCKET}/{self._folder}"}
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @property
    def read_relay(self):
        """The one through which workers and artists get content."""
        return self.store_relay or self.relay

    @property
    def blobs(self):
        if self._seaweedfs:
            return self._seaweedfs.open(self._folder)
        return LocalStore(self.farm.server_dir / "files", mkdir=True)

    def pack_sizes(self):
        return {it["path"]: it["size"] for it in self.blobs.list("packs").collect()}

    def start_server(self, *arguments, **settings):
        self.farm.start_server(*arguments, **self.settings, **settings)
        self.relay = self.relay or self._stack.enter_context(Relay(self.farm.url))
        self.farm.env |= {"SQI_SERVER_URL": self.relay.url, "SQI_TOKEN": self.farm.admin_token}

    def start_worker(self, **options):
        self.farm.start_worker(url=self.relay.url, **options)

    def wait_until_mostly_stored(self):
        wait_until_mostly_stored(self.farm, self.relay)

    def kill(self, process):
        """What the relays hold is lost with it, and they count from zero again."""
        process.kill()
        process.wait(TIMEOUT_S)
        for relay in filter(None, (self.relay, self.store_relay)):
            relay.cut()
            relay.byte_count = 0
            relay.mend()


def wait_until_mostly_stored(farm, relay):
    def stored_bytes():
        return farm.sql("SELECT sum(size_bytes) FROM chunks")[0][0] or 0

    wait_until(lambda: relay.is_holding and stored_bytes() > 0.7 * SIZE_BYTES, "the first packs")


def wait_for_status(farm, job_id, text):
    """Of the job's first task."""
    wait_until(lambda: text in (farm.tasks(job_id)[0]["status_message"] or ""), repr(text))


def outcomes(farm, job_id):
    return [it["outcome"] for it in farm.attempts(farm.tasks(job_id)[0]["id"])]
