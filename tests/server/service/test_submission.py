from dataclasses import replace

import pytest

from sqi.integrations.presets import preset_names, read_preset
from sqi.model.job_options import OPTIONS, JobOptions
from sqi.model.plan import TemplateText
from sqi.server.service.submitting.submission import Submission
from sqi.templates.parameters import describe_template
from tests.support.builders import OTHER_OPTIONS

PLAIN = Submission(template="text", idempotency_key="key")


def test_digests_are_those_that_stored_jobs_have():
    full = replace(
        PLAIN,
        parameters={"b": "1", "a": "é"},
        environments=[TemplateText("environment", "studio.yaml")],
        options=JobOptions(priority=70, retry_delay_seconds=0, depends_on=("x", "x")),
        fail_on=("error",),
    )
    assert PLAIN.digest() == "359a237a74d78acaea6b35d17d1dce86c961b852fdc1bc6b4e9de99fdd486c2b"
    assert full.digest() == "8b2194f5bbdc381a0ad7d33d9862c5441e1fafddba29ab7e780561f20e8d877b"


def test_a_new_option_changes_a_digest_only_when_it_is_given(monkeypatch):
    before, to_fields, given = PLAIN.digest(), JobOptions.to_fields, JobOptions()
    monkeypatch.setattr(
        JobOptions, "to_fields", lambda self: to_fields(self) | {"new": 3 if self is given else 0}
    )
    assert PLAIN.digest() == before
    assert replace(PLAIN, options=given).digest() != before


@pytest.mark.parametrize("name", [option.name for option in OPTIONS])
def test_another_value_of_any_option_is_another_submission(name):
    options = JobOptions(**{name: getattr(OTHER_OPTIONS, name)})
    assert replace(PLAIN, options=options).digest() != PLAIN.digest()


def test_presets_differ_in_the_name_by_which_a_repeat_knows_them():
    names = {describe_template(read_preset(it), it).name for it in preset_names()}
    assert len(names) == len(preset_names())
