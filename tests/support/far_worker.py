"""A worker that shares neither folders nor a network with the farm.

As a script: SERVER_URL HIDDEN_FOLDERS_JSON COMMAND... It runs the command in namespaces of its
own, where the server's port is the only thing that answers, and relays that port from outside.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from urllib.parse import urlsplit

UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def start_far_worker(farm, hidden, name="far", **more):
    """The folders `hidden`, and the server's, are empty for it."""
    from tests.support.programs import missing, require_program

    require_program("unshare")
    if subprocess.call([*UNSHARE, "true"]):
        missing("this user may not make namespaces")
    has_tls = farm.url.startswith("https:")
    pin = (farm.server_dir / "local-pin").read_text().strip() if has_tls else ""
    folders = json.dumps([str(it) for it in (*hidden, farm.server_dir)])
    farm.launcher = [sys.executable, "-P", __file__, farm.url, folders]
    try:
        return farm.start_worker(name, env={"SQI_WORKER_SERVER_PIN": pin}, **more)
    finally:
        farm.launcher = []


def _outside(url, folders, *command):
    sys.path.append(os.path.dirname(__file__))
    from relay import Relay

    here, there = socket.socketpair()
    inside = [sys.executable, "-P", __file__, "inside", str(there.fileno()), url, folders]
    with there:
        process = subprocess.Popen([*UNSHARE, *inside, *command], pass_fds=[there.fileno()])
    (listener,) = socket.recv_fds(here, 1, 1)[1]
    with Relay(url, socket.socket(fileno=listener)):
        sys.exit(process.wait())


def _inside(descriptor, url, folders, *command):
    for folder in json.loads(folders):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "hidden", folder], check=True)
    with socket.socket(fileno=int(descriptor)) as outside, socket.socket() as listener:
        fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        listener.bind(("127.0.0.1", urlsplit(url).port))
        listener.listen()
        socket.send_fds(outside, [b"."], [listener.fileno()])
    os.execv(command[0], command)


if __name__ == "__main__":
    if sys.argv[1] == "inside":
        _inside(*sys.argv[2:])
    _outside(*sys.argv[1:])
