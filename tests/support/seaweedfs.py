"""A real S3 store of the tests' own, on free loopback ports."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.farm import kill_tree, wait_until
from tests.support.programs import PROJECT_DIR, missing

BUCKET = "farm"
KEY_ID, SECRET_KEY = "sqi-tests", "s3cret-of-the-store"

_PROGRAM = PROJECT_DIR / "build/seaweedfs/bin/weed"
_SERVICES = ("master", "volume", "filer", "s3")


class SeaweedFS:
    def __init__(self, folder):
        if not _PROGRAM.exists():
            missing("SeaweedFS is not installed; run .ci/set-up-seaweedfs")
        self._folder = folder

    def __enter__(self):
        names = [f"{it}.port{kind}" for it in _SERVICES for kind in ("", ".grpc")]
        with ExitStack() as stack:
            probes = {
                it: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for it in names
            }
            ports = {name: probe.getsockname()[1] for name, probe in probes.items()}
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self._filer_url = f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}"
        self._sockets = [  # no option moves them
            Path(f"/tmp/seaweedfs-{it}-grpc-{ports[f'{it}.port.grpc']}.sock") for it in _SERVICES
        ]
        user = {
            "name": "farm",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write"],
        }
        (self._folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.socket",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": "127.0.0.1",
            "s3.localSocket": "s3.socket",
            "s3.port.iceberg": 0,
        }
        with open(self._folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                [_PROGRAM, "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self._folder,
                env={"HOME": str(self._folder), "PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._is_ready, "SeaweedFS")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        kill_tree(self._process)
        for path in self._sockets:
            path.unlink(missing_ok=True)

    def open(self, folder):
        """The store itself, behind the farm's back."""
        return S3Store(
            BUCKET,
            prefix=folder,
            config={name.lower(): it for name, it in environment_for(self.url).items()},
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()[-3000:]
        with suppress(httpx.TransportError, BaseError, OSError):
            httpx.put(f"{self._filer_url}/first", trust_env=False)  # which makes the bucket
            return self.open("probe").put("a", bytes(99_999))


def environment_for(url):
    """All of them, so that the library asks no other host for any."""
    return {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": url,
    }
