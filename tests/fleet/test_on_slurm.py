"""A real Slurm, server, controller and Blender."""

import pytest

from tests.support.fleets.proof import prove_fleet
from tests.support.fleets.slurm_rig import SlurmRig

pytestmark = [pytest.mark.slow, pytest.mark.farm, pytest.mark.sqlite_only]


def test_a_job_is_rendered_through_a_killed_controller_a_time_limit_and_an_scancel(
    tmp_path, tmp_path_factory
):
    with SlurmRig(tmp_path_factory.mktemp("slurm")) as rig:
        prove_fleet(rig, tmp_path)
