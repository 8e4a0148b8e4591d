import pytest

from sqi.model.job_options import JobOptions, JobPatch
from tests.support.builders import OTHER_OPTIONS


@pytest.mark.parametrize("options", [JobOptions(), OTHER_OPTIONS])
def test_options_survive_being_flattened(options):
    assert JobOptions.from_fields(options.to_fields()) == options
    assert JobOptions.from_fields(options.given_fields() | {"name": "no option"}) == options


def test_zero_is_a_value_and_none_is_the_default():
    options = JobOptions.from_fields({"failure_limit": 0, "priority": None})
    assert options.given_fields() == {"failure_limit": 0}
    assert options.priority == 50


def test_a_patch_changes_only_what_it_names():
    patch = JobPatch.from_fields({"action": "pause", "priority": 80, "max_attempts": None})
    assert patch.to_fields() == {"action": "pause", "priority": 80}
    assert patch.apply_to(JobOptions(max_attempts=2)) == JobOptions(priority=80, max_attempts=2)
    assert JobPatch.from_fields({"action": "resume"}).paused is False
    assert JobPatch.from_fields({}).paused is None
