"""Scans a real mount that never answers. Run in a mount namespace of its own, with a folder."""

import ctypes
import json
import os
import sys
import threading

from sqi.capabilities import deadlines
from sqi.capabilities.real_host import RealHost
from tests.support.hosts.images import scan

CANNOT_MOUNT = 77

if __name__ == "__main__":
    folder = sys.argv[1]
    try:
        # Nothing ever reads the device, so every request to the mount waits.
        device = os.open("/dev/fuse", os.O_RDWR)
    except OSError:
        sys.exit(CANNOT_MOUNT)
    options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
    target = f"{folder}/tool-1".encode()
    if ctypes.CDLL(None).mount(b"hung", target, b"fuse", ctypes.c_ulong(0), options.encode()):
        sys.exit(CANNOT_MOUNT)
    os.environ["PATH"] = f"{folder}/tool-1/bin:{folder}/tool-2"
    deadlines.CHECK_DEADLINE_S = 2
    detect = f"[{{tag: tool, checks: [path_glob: '{folder}/*/kick'], version: {{from: l-(.)/k}}}}]"
    for _ in range(3):
        found = scan(RealHost(), detect)
        threads = [thread for thread in threading.enumerate() if thread.name == "detection"]
        print(json.dumps([list(found.tags), found.warnings, len(threads)]))
