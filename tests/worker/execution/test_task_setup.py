import os
import sys

import pytest
from msgspec.structs import replace

from sqi.capabilities.probes.gpu_device import GpuDevice
from sqi.model.matching.capacity import Allotment
from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.profile import Gpu, Install, Tag, WorkerProfile
from sqi.worker.execution.task_environment import set_up_task
from sqi.worker.profile import MANUAL_GPU
from tests.support.supervisor_bench import assignment, shell_step

ASSIGN = assignment("a", shell_step("true"))
NONE = "-1" if sys.platform == "win32" else ""
GPUS = (Gpu("a"), Gpu("b"))
CARDS = tuple(GpuDevice(name, "NVIDIA", selector=f"GPU-{name}") for name in "ab")


def visible(gpu_ids, whole_worker, gpus=GPUS, devices=CARDS):
    allotment = Allotment(reserved={}, whole_worker=whole_worker, gpu_ids=tuple(gpu_ids))
    profile = WorkerProfile(name="w", gpus=gpus)
    setup = set_up_task(replace(ASSIGN, allotment=allotment), profile, devices)
    return setup.variables.get("CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("gpu_ids", "whole_worker", "expected"),
    [
        ("b", False, "GPU-b"),
        ("ab", False, "GPU-a,GPU-b"),
        ("", False, NONE),
        ("a", True, "GPU-a"),
        ("", True, NONE),
        ("ab", True, None),
    ],
)
def test_task_sees_its_own_gpus(gpu_ids, whole_worker, expected):
    assert visible(gpu_ids, whole_worker) == expected


def test_gpu_known_only_by_its_tag_is_hidden_from_tasks_that_did_not_get_it():
    assert visible([], False, (MANUAL_GPU,), ()) == NONE
    assert visible([MANUAL_GPU.id], False, (MANUAL_GPU,), ()) is None
    assert visible([], False, (), ()) is None


def test_whole_worker_task_is_kept_from_the_rest_of_the_machine(monkeypatch):
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    allotment = Allotment(reserved={}, whole_worker=True, gpu_ids=("a",), cpu_count=4)
    call = replace(ASSIGN, allotment=allotment), WorkerProfile(name="w", gpus=GPUS[:1]), CARDS[:1]
    assert set(set_up_task(*call).variables) == {"SQI_CPU_COUNT", "SQI_RAM_MB"}
    variables = set_up_task(*call, withholds_cpus=True, withholds_gpus=True).variables
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["HIP_VISIBLE_DEVICES"]) == ("GPU-a", "-1")
    assert (variables["SQI_SHARES_WORKER"], variables["OMP_NUM_THREADS"]) == ("1", "4")
    assert "MKL_NUM_THREADS" not in variables


def test_common_folder_does_not_shadow_another_application_and_odd_tags_make_variables():
    installs = {
        "blender": (Install("/usr/bin/blender", program_dir="/usr/bin"),),
        "in-house": (Install("/opt/tool", "2.1", "2.1.7", program_dir="/opt/tool/bin"),),
    }
    keys = ("blender", "in-house-2.1")
    profile = WorkerProfile(
        name="w", installs=installs, tags=dict.fromkeys(keys, Tag("true", "custom"))
    )
    needs = tuple(AttributeNeed(f"attr.worker.tag.{key}", ("true",)) for key in keys)
    setup = set_up_task(replace(ASSIGN, requirements=Requirements(needs)), profile, ())
    variables = setup.variables_over(os.pathsep.join(["/home", "/usr/bin"]))
    assert variables["PATH"].split(os.pathsep) == ["/opt/tool/bin", "/usr/bin", "/home", "/usr/bin"]
    assert variables["SQI_APP_IN_HOUSE_2_1_PATH"] == "/opt/tool"
    assert variables["SQI_APP_IN_HOUSE_FULL_VERSION"] == "2.1.7"
    assert variables["SQI_APP_BLENDER_VERSION"] == ""
    assert setup.note == "using blender (/usr/bin/blender), in-house 2.1.7 (/opt/tool)"


def test_a_nul_in_a_name_is_left_out_of_the_tasks_variables():
    assign = replace(ASSIGN, job_name="a\0b", job_owner="c\0", job_project="\0d")
    variables = set_up_task(assign, WorkerProfile(name="w"), ()).task_variables
    assert [variables[f"SQI_JOB_{it}"] for it in ("NAME", "OWNER", "PROJECT")] == ["ab", "c", "d"]
