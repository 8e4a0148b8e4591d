"""What only an S3 store does."""

import json

from tests.support.farm import job_template, python_step
from tests.support.seaweedfs import SECRET_KEY
from tests.support.store_rig import only_on_s3, outcomes, wait_for_status
from tests.support.uploads import Desk, noise, read_files

pytestmark = only_on_s3

FILES = {"a": noise(3_000_000), "b": b"b"}
SIGNED = b"X-Amz-Signature="


def moved_by_server(rig, action):
    rig.relay.byte_count = 0
    action()
    return rig.relay.byte_count


def test_content_comes_straight_from_the_store_or_else_through_the_server(rig):
    farm = rig.farm
    rig.start_server()
    desk = Desk(farm, FILES)
    job_id = desk.submit()["id"]
    rig.start_worker()
    farm.wait_for_job(job_id)
    assert rig.relay.byte_count < 7_000_000  # the upload and the outputs, but not the fetch
    assert moved_by_server(rig, lambda: farm.sqi("download", job_id)) < 100_000
    assert read_files(desk.out) == FILES
    assert not (farm.server_dir / "files").exists()

    rig.store_relay.refuse_at(SIGNED)
    assert moved_by_server(rig, lambda: farm.sqi("download", job_id, "--to", "far")) > 3_000_000
    assert read_files(farm.root / "far") == FILES
    other = Desk(farm, {"a": noise(1000, 1)}, "other")
    other.render()
    assert read_files(other.out) == read_files(other.source)


def test_a_pack_that_holds_more_than_the_readers_files_gets_no_link(rig):
    farm = rig.farm
    rig.start_server()
    rig.start_worker()
    desk = Desk(farm, FILES)
    job_id = desk.submit("shutil.copy(source / 'a', out)")["id"]
    farm.wait_for_job(job_id)
    assert moved_by_server(rig, lambda: farm.sqi("download", job_id)) > 3_000_000
    assert read_files(desk.out) == {"a": FILES["a"]}


def test_work_waits_out_an_outage_of_the_store(rig):
    farm = rig.farm
    rig.start_server()
    desk = Desk(farm, FILES)
    job_id = desk.submit()["id"]
    rig.store_relay.cut()
    rig.start_worker()
    wait_for_status(farm, job_id, "Waiting to move files: the file store s3://")
    rig.store_relay.mend()
    farm.sqi("download", job_id, "--wait")
    assert (outcomes(farm, job_id), read_files(desk.out)) == (["succeeded"], FILES)
    assert "Traceback" not in farm.output("server")
    assert SECRET_KEY not in farm.output("server")


def test_tasks_of_the_servers_own_worker_get_no_credentials_of_the_store(rig):
    farm = rig.farm
    rig.start_server("--with-worker")
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    job_id = farm.submit(job_template(python_step(code)))
    farm.wait_for_job(job_id)
    environment = json.loads(farm.log(farm.tasks(job_id)[0]["id"]))
    assert "HOME" in environment
    assert [name for name in environment if name.startswith("AWS_")] == []
