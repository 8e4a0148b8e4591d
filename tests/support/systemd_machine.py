"""A mount namespace in which `sqi-worker install` may do all that it does, and leave no trace.

Its `systemctl` is a stand-in that starts the unit's command as the unit's user.
"""

import configparser
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.farm import TIMEOUT_S
from tests.support.programs import PROJECT_DIR, require_program

_SYSTEMCTL = r"""#!/bin/bash
unit=/etc/systemd/system/sqi-worker.service
if [[ $1 == @(restart|disable) && -e /run/worker.pid ]]; then
    kill "$(</run/worker.pid)"
    flock /run/worker.lock rm /run/worker.pid
fi
if [[ $1 == restart ]]; then
    user=$(sed -n 's/^User=//p' $unit)
    exec 9>/run/worker.lock && flock 9
    cd / && eval "setpriv --reuid $user --regid $(id -g "$user") --init-groups --reset-env \
        $(sed -n 's/^ExecStart=//p' $unit) </dev/null >>/run/worker.log 2>&1 &"
    echo $! >/run/worker.pid
fi
"""


def read_unit(text):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text)
    return unit["Service"]


def faults_in_unit(path, text):
    path.write_text(text, encoding="utf-8")
    command = [require_program("systemd-analyze"), "verify", path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    # A misspelt key is only a warning, and the machine's own units may draw some too.
    lines = result.stderr.splitlines()
    return [line for line in lines if path.stem in line or result.returncode]


class SystemdMachine:
    def __init__(self, root):
        if os.geteuid() or subprocess.run([require_program("unshare"), "-m", "true"]).returncode:
            pytest.skip("it needs root, and mount namespaces")
        # The service's user must reach Python and the source, which may be in root's home.
        needed = (Path(sys.base_prefix), Path(sys.prefix), PROJECT_DIR)
        closed = {it for path in needed for it in (path, *path.parents) if ~it.stat().st_mode & 1}
        lines = [f"mount -t tmpfs tmpfs {shlex.quote(str(root))}", f"cd {shlex.quote(str(root))}"]
        folders = {*closed, *map(Path, ("/etc", "/var/lib", "/var/log", "/home"))}
        for index, folder in enumerate(sorted(folders)):
            options = f"lowerdir={folder},upperdir=upper{index},workdir=work{index}"
            lines += [
                f"mkdir -m 755 upper{index} work{index}",
                shlex.join(["mount", "-t", "overlay", "-o", options, "overlay", str(folder)]),
            ]
        lines += [
            "mount -t tmpfs -o mode=755 tmpfs /run",
            "mkdir -p /run/systemd/system /run/bin",
            "rm -rf /etc/sqi /var/lib/sqi-worker /etc/systemd/system/sqi-worker.service",
            f"printf %s {shlex.quote(_SYSTEMCTL)} >/run/bin/systemctl",
            "chmod +x /run/bin/systemctl",
            "echo ready",
            "exec cat",
        ]
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation", "private", "sh", "-ec", "\n".join(lines)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._holder.stdout.readline() != b"ready\n":
            self._holder.communicate()
            pytest.skip("it needs overlay mounts")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(OSError, psutil.Error):
            psutil.Process(self.worker_pid()).kill()
        self._holder.communicate()

    def path(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def worker_pid(self):
        return int(self.path("/run/worker.pid").read_text())

    def sqi_worker(self, *arguments, expect=0, uid=0):
        enter = ["nsenter", f"--target={self._holder.pid}", "--mount", f"-S{uid}", f"-G{uid}"]
        result = subprocess.run(
            [*enter, sys.executable, "-m", "sqi.cli.worker", *arguments],
            env={"PATH": "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/nonexistent"},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        output = result.stdout + result.stderr
        assert "Traceback" not in output, output
        assert result.returncode == expect, output
        return output
