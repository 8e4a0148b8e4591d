"""A real PostgreSQL of the tests' own, on a free loopback port."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import missing

PASSWORD = "s3cret-of-the-tests"


def find_programs():
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin")  # Debian keeps them off the PATH
    newest = max(found, key=lambda folder: float(folder.parent.name), default=None)
    return newest or missing("PostgreSQL is not installed")


class Postgres:
    def __init__(self):
        self._programs = find_programs()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count(1)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sqi-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        access = ("--username=sqi", "--auth=scram-sha-256", "--pwfile=password")
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", *access)
        self.start()
        return self

    def __exit__(self, *exception):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "--wait", "--log=log", "--options", options, "start")

    def stop(self):
        """As in a crash: nothing is written out first."""
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop")

    def url(self, name="postgres"):
        return f"postgresql://sqi:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def create_database(self):
        name = f"farm{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        result = subprocess.run(
            [self._programs / program, "--pgdata", self.folder / "data", *arguments],
            cwd=self.folder,
            user=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
