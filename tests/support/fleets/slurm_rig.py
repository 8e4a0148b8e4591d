"""A real Slurm with one node, in namespaces of its own. It ends when the test's process does."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.fleets.proof import OwnNetwork
from tests.support.programs import missing, require_program

_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MessageTimeout=60
MinJobAge=3600
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=10 DefaultTime=5 Hidden=YES
PartitionName=others Nodes=ALL
"""

# The first process of the namespace: all others end with it, once its input is closed.
_DAEMONS = """
munged -F -f --key-file key --socket "$PWD/munge.sock" --pid-file munge.pid --seed-file seed &
for _ in $(seq 900); do [ -S munge.sock ] || sleep 0.1; done
slurmctld -D &
slurmd -D &
cat
"""


class SlurmRig:
    title = "Slurm"
    pending_words = "PartitionDown"

    def __init__(self, folder):
        self._log = folder / "slurm.out"
        self._log_dir = folder / "logs"

    def __enter__(self):
        for name in ("munged", "slurmctld", "slurmd", "sbatch", "unshare", "ip"):
            require_program(name, also_in="/usr/sbin")
        if os.getuid():
            missing("Slurm's daemons need root")
        with ExitStack() as stack:
            # The paths of sockets must be short, and pytest's are not.
            self._folder = Path(tempfile.mkdtemp(prefix="slurm-"))
            stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._network = OwnNetwork()
            stack.callback(self._network.close)
            self._write_settings()
            with self.reached():
                self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _write_settings(self):
        folder, host = self._folder, socket.gethostname().partition(".")[0]
        self._settings = _SETTINGS.format(folder=folder, host=host)
        (folder / "slurm.conf").write_text(self._settings)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir()

    def _start(self, stack):
        def is_ready():
            assert daemons.poll() is None, self._log.read_text()
            has_started = all((self._folder / f"{it}.pid").exists() for it in ("slurmd", "munge"))
            return has_started and "idle" in self.run("sinfo", "-ho%T", check=False).split()

        env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin"}
        # With 127.0.0.1 alone, the resolver says that there is no IPv4.
        subprocess.run(["ip", "address", "add", "10.99.0.1/32", "dev", "lo"], env=env, check=True)
        with self._log.open("w") as log:
            daemons = subprocess.Popen(
                ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", _DAEMONS],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=env,
            )
        stack.callback(daemons.communicate, timeout=TIMEOUT_S)
        wait_until(is_ready, f"Slurm's node; see {self._log}")

    def run(self, *command, check=True):
        """One of Slurm's commands, whatever variables the test has set."""
        env = {"PATH": os.environ["PATH"], "SLURM_CONF": str(self._folder / "slurm.conf")}
        result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=TIMEOUT_S)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def entry(self, worker_command):
        log_dir = str(self._log_dir)
        return {"provider": "slurm", "worker_command": [worker_command], "log_dir": log_dir}

    @contextmanager
    def reached(self):
        with self._network.entered(), pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", str(self._folder / "slurm.conf"))
            yield

    @contextmanager
    def held(self):
        self.run("scontrol", "update", "PartitionName=main", "State=DOWN")
        try:
            yield
        finally:
            self.run("scontrol", "update", "PartitionName=main", "State=UP")

    @contextmanager
    def out_of_reach(self, worker_command):
        """Nothing listens on that port of the rig's own network."""
        path = self._folder / "unreachable.conf"
        path.write_text(self._settings.replace("Timeout=60", "Timeout=1\nSlurmctldPort=7"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", str(path))
            yield self.entry(worker_command)

    def add_foreign(self, name, *options):
        options = "--parsable", "--hold", "--partition=others", f"--job-name={name}", *options
        job_id = self.run("sbatch", *options, "--chdir=/", "--wrap=true").strip()
        return lambda: self.run("squeue", "-hj", job_id, "-o%T") == "PENDING\n"

    def preempt(self, name):
        self.run("scancel", f"--name={name}")

    def history(self):
        return self.run("squeue", "-h", "--all", "--states=all", "-o%j").splitlines()

    def listings(self):
        return self.run("scontrol", "-dd", "show", "job") + self.run("squeue", "-o%all")
