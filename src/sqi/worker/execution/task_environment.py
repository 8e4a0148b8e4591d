"""The environment variables that a task starts with."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqi.capabilities.probes.gpu_device import AMD, NVIDIA, GpuDevice
from sqi.capabilities.probes.gpu_visibility import variables_for
from sqi.model.installs import choose_installs
from sqi.model.matching.capacity import Allotment
from sqi.model.profile import Install, WorkerProfile
from sqi.protocol.link import Assign

_SECRETS = ("SQI_TOKEN", "SQI_API_KEY", "SQI_WORKER_JOIN_TOKEN")
_WRITTEN_FRAMES = "SQI_WRITTEN_FRAMES"
_SKIPPED_FRAMES = "SQI_SKIPPED_FRAMES"
_SHARES_WORKER = "SQI_SHARES_WORKER"
_MIN_TOKEN_CHARS = 16  # anything shorter is no token, and could be part of any value
# These libraries and programs otherwise start a thread for each of the machine's cores.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENIMAGEIO_THREADS",
    "PXR_WORK_THREAD_LIMIT",
    "HOUDINI_MAXTHREADS",
)
# Stand for whatever the machine has beyond the worker's GPUs.
_OTHER_GPUS = tuple(GpuDevice("", vendor, selector="0") for vendor in (NVIDIA, AMD))


def _is_secret(name: str) -> bool:
    name = name.upper()
    # Any server setting may come to hold a password, as the database URL does.
    return name in _SECRETS or (name.startswith("SQI_SERVER_") and name != "SQI_SERVER_URL")


def inherited_variables(shim_dir: Path, tokens: Collection[str] = ()) -> dict[str, str]:
    """The worker's own environment less its secrets, with a `python` for the presets to run."""
    # A token may also be under a name of the site's own, as in `--join-token "$FARM_KEY"`.
    known = [*tokens, *(os.environ.get(name, "") for name in _SECRETS)]
    known = [token.strip() for token in known if len(token.strip()) >= _MIN_TOKEN_CHARS]
    variables = {
        name: value
        for name, value in os.environ.items()
        if not _is_secret(name) and not any(token in value for token in known)
    }
    for name in (_WRITTEN_FRAMES, _SKIPPED_FRAMES, _SHARES_WORKER):
        variables.pop(name, None)  # of a task that has started this worker
    folders = os.get_exec_path() if variables.get("PATH") != "" else []
    # The `python` in WindowsApps only opens the Microsoft Store.
    position = next(
        (index for index, folder in enumerate(folders) if "\\windowsapps" in folder.lower()),
        len(folders),
    )
    folders[position:position] = provide_python(shim_dir)
    return variables | {"PATH": os.pathsep.join(folders)}


@dataclass(frozen=True)
class TaskSetup:
    """What one attempt gets on top of the inherited variables."""

    variables: dict[str, str]
    program_dirs: tuple[str, ...] = ()
    note: str = ""  # for the log: which installs were chosen
    # These differ between the tasks that one session runs.
    task_variables: dict[str, str] = field(default_factory=dict)

    def variables_over(self, inherited_path: str) -> dict[str, str]:
        if not self.program_dirs:
            return self.variables
        inherited = inherited_path.split(os.pathsep)
        # A folder such as /usr/bin may also hold another version of a second application.
        first = sorted(dict.fromkeys(self.program_dirs), key=inherited.__contains__)
        return self.variables | {"PATH": os.pathsep.join([*first, inherited_path])}


def set_up_task(
    assign: Assign,
    profile: WorkerProfile,
    gpus: Sequence[GpuDevice],
    *,
    withholds_cpus: bool = False,
    withholds_gpus: bool = False,
) -> TaskSetup:
    """The last two say that the machine has more than the worker may use."""
    variables = {
        "SQI_CPU_COUNT": str(assign.allotment.cpu_count),
        "SQI_RAM_MB": str(assign.allotment.ram_mb),
        **_gpu_variables(assign.allotment, profile, gpus, withholds_gpus),
    }
    if withholds_cpus or not assign.allotment.whole_worker:
        variables[_SHARES_WORKER] = "1"
    if withholds_cpus:
        variables |= _thread_variables(assign.allotment.cpu_count)
    chosen = choose_installs(assign.requirements, profile)
    for tag, install in chosen.items():
        variables |= _install_variables(tag, install)
    applications = {tag: install for tag, install in chosen.items() if tag in profile.installs}
    choices = [
        " ".join(
            filter(None, [tag, it.full_version or it.version, f"({it.program or it.location})"])
        )
        for tag, it in applications.items()
    ]
    return TaskSetup(
        variables,
        tuple(install.program_dir for install in applications.values() if install.program_dir),
        f"using {', '.join(choices)}" if choices else "",
        task_variables_of(assign),
    )


def task_variables_of(assign: Assign) -> dict[str, str]:
    variables = {
        "SQI_JOB_ID": assign.job_id,
        "SQI_JOB_NAME": assign.job_name or assign.plan.job_name,  # an earlier server sends none
        "SQI_JOB_OWNER": assign.job_owner,
        "SQI_JOB_PROJECT": assign.job_project,
        "SQI_TASK_ID": assign.task_id,
        "SQI_ATTEMPT": str(assign.attempt_number),
    }
    if assign.written_frames:
        variables[_WRITTEN_FRAMES] = assign.written_frames
    if assign.skipped_frames:
        variables[_SKIPPED_FRAMES] = assign.skipped_frames
    # A name may hold a NUL, but no process can start with one in a variable.
    return {name: value.replace("\0", "") for name, value in variables.items()}


def _install_variables(tag: str, install: Install) -> dict[str, str]:
    """Always all four, so that none is left over from another install."""
    prefix = f"SQI_APP_{re.sub('[^A-Z0-9]', '_', tag.upper())}"
    return {
        f"{prefix}_PATH": install.program or install.location,
        f"{prefix}_DIR": install.program_dir,
        f"{prefix}_VERSION": install.version,
        f"{prefix}_FULL_VERSION": install.full_version or install.version,
    }


def _thread_variables(cpu_count: int) -> dict[str, str]:
    """A lower number in the worker's own environment stays."""
    allowed = {name: os.environ.get(name, "").strip() for name in _THREAD_VARIABLES}
    return {
        name: str(cpu_count)
        for name, own in allowed.items()
        if not (own.isdecimal() and 0 < float(own) < cpu_count)
    }


def _gpu_variables(
    allotment: Allotment, profile: WorkerProfile, gpus: Sequence[GpuDevice], withholds_more: bool
) -> dict[str, str]:
    if profile.gpus and not gpus and not allotment.gpu_ids:
        # A GPU known only from the tag `gpu` has no selector, but it can still be hidden.
        return variables_for([], [GpuDevice(profile.gpus[0].id, vendor="", selector="0")])
    assigned = [gpu for gpu in gpus if gpu.id in allotment.gpu_ids]
    if withholds_more and len(assigned) == len(allotment.gpu_ids):
        return variables_for(assigned, [*gpus, *_OTHER_GPUS])
    if allotment.whole_worker and len(assigned) == len(gpus):
        return {}
    return variables_for(assigned, gpus)


def provide_python(shim_dir: Path) -> list[str]:
    """The interpreter's own folder, then `shim_dir` if a `python` had to be made there."""
    own = os.path.dirname(sys.executable)
    if sys.platform == "win32" or shutil.which("python", path=own):
        return [own]
    # A system's interpreter is often named python3 and nothing else.
    shim_dir.mkdir(exist_ok=True)
    shim_dir.chmod(0o755)
    shim = shim_dir / "python"
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    if not shim.exists() or shim.read_bytes() != script:  # the disk may be full
        shim.write_bytes(script)
    shim.chmod(0o755)
    return [own, str(shim_dir)]
