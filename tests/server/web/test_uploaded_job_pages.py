"""What the pages say of uploaded jobs and of the file store."""

import asyncio
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from sqi.errors import UnavailableError
from sqi.server.service.files import downloads
from tests.support.farm import job_template, python_step, wait_until
from tests.support.uploads import Desk, noise
from tests.support.web.page_reader import PageReader, fields_of
from tests.support.web.web_users import new_token


@pytest.fixture(scope="module")
def farm(module_farm):
    module_farm.start_server(file_store_quota_mb=1)
    return module_farm


@pytest.fixture
def web(farm):
    with closing(PageReader(farm)) as reader:
        yield reader


def test_a_full_store_shows_on_the_farm_and_as_the_state_of_the_task(farm, web):
    plain_id = farm.submit(job_template(python_step("pass")), paused=True)
    assert not web.part("/", "file-store")
    assert not {"Uploaded", "Download", "Delete"} & set(web.words(f"/jobs/{plain_id}").split())

    code = "out.mkdir(exist_ok=True); (out / 'big').write_bytes(os.urandom(900_000))"
    job_id = Desk(farm, {"a": noise(300_000)}, "small").submit(code)["id"]
    assert "of its quota of 1.0 MiB, and has room for 7" in web.words("/", "file-store")
    Desk(farm, {"a": noise(700_000, seed=1)}, "large").submit(flags=["--paused"])
    assert web.words("/", "file-store").startswith("The file store is full.")

    farm.start_worker()
    waiting, cause = "Waiting to store the outputs", "has reached its quota"
    wait_until(lambda: waiting in web.words(f"/tasks/{job_id}.0.0"), "the task to wait")
    for path in (f"/tasks/{job_id}.0.0", f"/jobs/{job_id}/tasks", f"/jobs/{job_id}"):
        assert f"◌ {waiting}" in web.words(path), path
        assert cause in web.words(path), path
    assert web.answer(f"/jobs/{job_id}/delete")[1] == "The job has not ended; cancel it first."


@pytest.mark.parametrize("page", ["edit", "resubmit"])
def test_the_forms_keep_the_snapshot_and_refuse_a_new_path(farm, web, page):
    job = Desk(farm, {"a": b"a"}, page).submit(flags=["--paused"])
    path = f"/jobs/{job['id']}/{page}"
    fields = fields_of(web.part(path, "job-form")) | {"name": "Again"}
    errors = web.errors(path, **fields | {"param.In": "/elsewhere"})
    assert "uploaded for another path" in errors["param.In"]
    result = farm.get(web.client.post(path, data=fields).headers["location"])
    assert result["name"] == "Again"
    assert result["upload"]["snapshot_id"] == job["upload"]["snapshot_id"]
    with closing(PageReader(farm, new_token(farm, "submitter")["token"])) as other:
        assert "Only they, a wrangler or an admin" in other.words(path, "send")


def test_a_store_that_hangs_or_fails_takes_one_thread_and_fails_no_page(monkeypatch):
    monkeypatch.setattr(downloads, "_SILENT_AFTER_S", 0)
    questions, is_back = [], threading.Event()

    def room_bytes(stored_bytes):
        questions.append(stored_bytes)
        is_back.wait(10)
        raise UnavailableError("the file store failed")

    class Backend:
        files = SimpleNamespace(quota_bytes=None, room_bytes=room_bytes)

        async def query(self, _read):
            return 5

    async def glance(backend):
        seen = [await downloads.glance_at_store(backend) for _ in range(3)]
        assert set(seen) == {downloads.StoreUse(5, None, None, "the file store does not answer")}
        assert questions == [5]
        is_back.set()
        while (use := await downloads.glance_at_store(backend)) in seen:
            await asyncio.sleep(0.01)
        return use

    assert asyncio.run(glance(Backend())).fault == "the file store failed"
