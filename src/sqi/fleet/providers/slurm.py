"""Workers as Slurm's batch jobs, each of which has its launch's name."""

import json
import math
import os
import re
import secrets
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import platformdirs

from sqi import documents
from sqi.connect.local import make_private_folder
from sqi.documents import Node, values
from sqi.fleet.providers import programs
from sqi.fleet.providers.base import Launch, LaunchState, Provider, ProviderError, WorkerSize
from sqi.model.fleets.names import launch_number, prefix_of

KEYS = ("partition", "account", "extra_args", "worker_command", "log_dir")
KEPT_LOGS = 100  # of each fleet's past launches

# Any other state holds its allocation, and so counts as running.
_STATE_NAMES = {
    LaunchState.PENDING: "PENDING CONFIGURING REQUEUED REQUEUE_FED",
    LaunchState.STOPPING: "COMPLETING STAGE_OUT",
    LaunchState.ENDED: "COMPLETED CANCELLED TIMEOUT PREEMPTED REVOKED",
    LaunchState.FAILED: "FAILED BOOT_FAIL NODE_FAIL OUT_OF_MEMORY DEADLINE "
    "REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
}
_STATES = {name: state for state, names in _STATE_NAMES.items() for name in names.split()}

# Reasons that no wait ends. PartitionNodeLimit is not one, since drained nodes cause it too; nor
# is InvalidAccount, which Slurm checks again, nor a hold, which a new launch would evade.
_HOPELESS = re.compile(
    r"BadConstraints|DependencyNeverSatisfied|InvalidQOS|JobHoldMaxRequeue|.*requeued[ _]held"
)
# The same, unless the job may also run in another partition.
_HOPELESS_IN_PARTITION = re.compile(
    r"Partition(TimeLimit|Config)|MaxMemPerLimit|(Account|QOS)NotAllowed|QOSMin\w+"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?"
)

# A surrounding job's allocation, and the options that Slurm's commands read from variables.
_FOREIGN_VARIABLE = re.compile(
    r"(SLURMD?|SBATCH|SQUEUE|SCANCEL|SRUN|SALLOC)_.*|(CUDA|ROCR|HIP)_VISIBLE_DEVICES"
    r"|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
)
_CLUSTER_VARIABLE = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|SACK_\w+)")

_OWN_OPTIONS = {
    "--job-name -J": "the fleet finds its jobs by their names",
    "--array -a --nodes -N --ntasks -n": "a launch is one worker on one node",
    "--output -o --error -e": "write log_dir instead",
    "--export --export-file": "write env instead",
    "--wrap": "write worker_command instead",
    "--clusters -M": "set SLURM_CLUSTERS for the controller instead",
    "--requeue": "the fleet replaces a lost worker itself",
    "--wait -W --test-only --uid": "the fleet could not follow such a job",
}

# Slurm sets SLURM_JOB_END_TIME from 23.02 on, to a year ahead for a job without a limit.
_FIND_END = """#!/bin/sh
sqi_end=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %e)}
sqi_now=$(date +%s)
"""
_SET_TIME_LIMIT = """case $sqi_end in
'') ;;
*[!0-9]*) unset SQI_WORKER_TIME_LIMIT ;;
*)
    sqi_left=$((sqi_end > sqi_now ? sqi_end - sqi_now : 1))
    export SQI_WORKER_TIME_LIMIT="${sqi_left}s"
    [ "$sqi_left" -lt 31500000 ] || unset SQI_WORKER_TIME_LIMIT
    ;;
esac
"""


def make_provider(own: documents.Mapping, what: str, size: WorkerSize, folder: Path) -> Provider:
    programs.require_posix(own, what)
    given = own.entries
    by_key = {
        "cpus": ("--cpus-per-task -c", size.cpus),
        "memory_mb": ("--mem", size.memory_mb and f"{size.memory_mb}M"),
        "gpus": ("--gpus-per-node", size.gpus),
        "time_limit": ("--time -t", math.ceil(size.time_limit_s / 60)),
        "partition": ("--partition -p", _read_names(own, what, "partition")),
        "account": ("--account -A", _read_names(own, what, "account")),
    }
    options = [f"{names.split()[0]}={value}" for names, value in by_key.values() if value]
    if node := given.get("extra_args"):
        taken = {names: f"{key} sets it" for key, (names, value) in by_key.items() if value}
        options += _read_extra_args(node, f"{what}, extra_args", _OWN_OPTIONS | taken)

    node = given.get("worker_command")
    program, *arguments = programs.read_worker_command(node, what) if node else [_own_worker()]
    log_dir = platformdirs.user_state_path("sqi", appauthor=False) / "slurm"
    if node := given.get("log_dir"):
        log_dir = folder / values.as_path(node, f"{what}, log_dir")
    if "\\" in str(log_dir):
        raise (node or own).error(
            f"{what}, log_dir: Slurm drops the backslash in {log_dir}; choose another folder"
        )
    return SlurmProvider(options, [os.path.expanduser(program), *arguments], log_dir, folder)


def _read_names(own: documents.Mapping, what: str, key: str) -> str:
    node = own.entries.get(key)
    return ",".join(values.as_texts(node, f"{what}, {key}")) if node else ""


def _read_extra_args(node: Node, what: str, refused: Mapping[str, str]) -> tuple[str, ...]:
    arguments = programs.read_arguments(node, what)
    may_be_value = False
    for argument in arguments:
        if not (found := re.match(r"--[^=]+|-[^-]", argument)):
            if not may_be_value or argument in (":", "--"):
                raise node.error(
                    f"{what}: {argument!r} is no option of sbatch; write one such as --qos=low"
                )
            may_be_value = False
            continue
        option = found[0]
        for names, reason in refused.items():
            if any(it.startswith(option) for it in names.split()):  # sbatch takes abbreviations
                raise node.error(f"{what}: {option} cannot be given here; {reason}")
        if " " in option:
            raise node.error(f"{what}: {argument!r} is two arguments; join them with =")
        may_be_value = option == argument
    return arguments


def _own_worker() -> str:
    beside = Path(sys.argv[0]).resolve().with_name("sqi-worker")
    return str(beside if beside.is_file() else Path(sysconfig.get_path("scripts"), "sqi-worker"))


class SlurmProvider:
    title = "Slurm"
    timeout_s = 120.0  # a busy slurmctld makes its clients try again for about that long

    def __init__(
        self, options: list[str], worker_command: list[str], log_dir: Path, folder: Path
    ) -> None:
        self._options = options
        self._worker_command = worker_command
        self._log_dir = log_dir
        self._folder = folder
        self.fingerprint = json.dumps([options, worker_command, str(log_dir)])
        self._last_lines: dict[str, dict[str, str]] = {}  # of the listed failures, by prefix
        self._live_names: dict[str, set[str]] = {}  # by prefix, from a listing to the next start

    def list_launches(self, prefix: str) -> list[Launch]:
        # A job's name may hold any text, line ends too, but not a mark that is made afterwards.
        mark = f"<{secrets.token_hex(6)}>"
        fields = "".join(f"{mark}%{it}" for it in "jiTrP") + mark
        options = "--noheader", "--all", "--states=all", f"--user={os.getuid()}"
        cells = self._run("squeue", *options, f"--format={fields}").split(mark)[1:]
        if len(cells) % 6:
            raise ProviderError("squeue's answer was cut short")
        launches: dict[str, Launch] = {}
        for at in range(0, len(cells), 6):
            name, job_id, state, reason, partitions = cells[at : at + 5]
            if launch_number(prefix, name) is not None:
                other = launches.get(name)
                if other is None or other.state.is_over:
                    launches[name] = _read_job(name, job_id, state, reason, partitions)
        self._add_last_lines(prefix, launches)
        self._live_names[prefix] = {name for name, it in launches.items() if not it.state.is_over}
        return list(launches.values())

    def start(self, name: str, variables: Mapping[str, str], join_token: str) -> None:
        try:
            make_private_folder(self._log_dir)
        except OSError as error:
            words = f"cannot make {self._log_dir}: {error.strerror}; set log_dir to another folder"
            raise ProviderError(programs.as_words(words)) from None
        self._remove_old_logs(prefix_of(name))
        # The variables stand in the script, where a PATH or the like cannot mislead sbatch.
        script = _FIND_END + programs.export_lines(variables) + _SET_TIME_LIMIT
        self._run(
            "sbatch",
            f"--job-name={name}",
            *("--nodes=1", "--ntasks=1", "--no-requeue", "--export=ALL"),
            f"--chdir={self._folder}",
            f"--output={str(self._log_dir).replace('%', '%%')}/{name}.log",
            *self._options,
            stdin=f"{script}exec {shlex.join(self._worker_command)} start\n",
            join_token=join_token,
        )

    def stop(self, launch: Launch) -> None:
        if launch.state != LaunchState.ENDED:
            # Not by its id, which Slurm may give to another job once it has lost its state.
            self._run("scancel", "--quiet", f"--user={os.getuid()}", f"--name={launch.name}")

    def _run(self, *arguments: str, stdin: str = "", join_token: str = "") -> str:
        variables = {
            name: value
            for name, value in programs.inherited_variables().items()
            if _CLUSTER_VARIABLE.fullmatch(name) or not _FOREIGN_VARIABLE.fullmatch(name)
        }
        if "SLURM_JOB_ID" in os.environ:  # often that job's own folder, on its own node
            variables.pop("TMPDIR", None)
        if join_token:
            variables[programs.TOKEN_VARIABLE] = join_token
        return programs.run_program(
            arguments[0], arguments, variables=variables, timeout_s=self.timeout_s, stdin=stdin
        )

    def _add_last_lines(self, prefix: str, launches: dict[str, Launch]) -> None:
        known, lines = self._last_lines.get(prefix, {}), {}
        for name, launch in launches.items():
            if launch.state == LaunchState.FAILED:
                lines[name] = known.get(name) or self._read_last_line(name)
                words = f"{launch.words}: {lines[name]}" if lines[name] else launch.words
                if not lines[name] and words.startswith("FAILED"):
                    words += f"; it wrote nothing in {self._log_dir}, which the nodes must share"
                launches[name] = replace(launch, words=programs.as_words(words))
        self._last_lines[prefix] = lines

    def _read_last_line(self, name: str) -> str:
        try:
            with open(f"{self._log_dir}/{name}.log", "rb", buffering=0) as log:
                return programs.as_words(programs.read_tail(log).strip().rpartition("\n")[2])
        except OSError:
            return ""

    def _remove_old_logs(self, prefix: str) -> None:
        """At most once for each listing, which says whose logs are still being written."""
        if (live := self._live_names.pop(prefix, None)) is None:
            return
        with suppress(OSError):
            names = {it[:-4] for it in os.listdir(self._log_dir) if it.endswith(".log")} - live
            numbers = sorted(filter(None, (launch_number(prefix, it) for it in names)))
            for number in numbers[:-KEPT_LOGS]:
                (self._log_dir / f"{prefix}{number}.log").unlink(missing_ok=True)


def _read_job(name: str, job_id: str, state_name: str, reason: str, partitions: str) -> Launch:
    state = _STATES.get(state_name, LaunchState.RUNNING)
    reason = "" if reason == "None" else reason
    if state_name == "PENDING":
        is_bound = "," not in partitions
        if _HOPELESS.fullmatch(reason) or (is_bound and _HOPELESS_IN_PARTITION.fullmatch(reason)):
            state = LaunchState.FAILED
        words = reason
    elif state_name in ("RUNNING", "COMPLETING", "COMPLETED"):
        words = ""
    else:
        words = f"{state_name} ({reason})" if reason else state_name
    return Launch(name, state, job_id, words and programs.as_words(words))
