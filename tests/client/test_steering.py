import inspect

import pytest

from sqi.client import Client, InputError
from sqi.client.job_inputs import OptionValues
from sqi.model.job_options import OPTIONS
from tests.support.farm import job_template, python_step


def test_every_option_is_an_argument():
    names = {it.name for it in OPTIONS}
    assert set(OptionValues.__annotations__) == names
    assert names <= set(inspect.signature(Client.submit).parameters)


def test_edits_copies_and_their_history(farm, monkeypatch):
    job_id = farm.submit(job_template(python_step("pass", frames="1-3")), priority=70)
    with Client(farm.url, farm.admin_token) as client:
        job = client.edit_job(job_id, exclude="oak", priority=None)
        assert (job.exclude, job.priority) == (["oak"], 70)
        job = client.edit_job(job_id, exclude=[], unset="priority")
        assert (job.exclude, job.priority) == ([], 50)
        with pytest.raises(TypeError, match="timeout_seconds"):
            client.edit_job(job_id, timeout=5)
        with pytest.raises(InputError):
            client.edit_job(job_id, unset=["colour"])

        monkeypatch.setattr("sqi.client.client.MAX_PAGE_ITEMS", 2)
        entries = client.history(job_id)
        actions = [next(entries).action]
        client.pause_job(job_id)  # it arrives between two pages
        assert actions + [it.action for it in entries] == ["edited", "edited", "submitted"]
        assert len(list(client.history(job_id, limit=3))) == 3

        first, again = (client.resubmit_job(job_id, idempotency_key="copy") for _ in range(2))
        assert first.id == again.id != job_id
