"""What a manifest, a hash or a worker's credential does not grant."""

import json

import pytest

from sqi.files.packs import PackWriter, hash_of
from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.builders import profile
from tests.support.farm import job_template, python_step
from tests.support.raw_link import enroll, hello, open_link
from tests.support.uploads import Desk, file_step, put_content, read_files, write_files

SECRET = b"the unreleased shot"


def as_user(farm, name):
    token = farm.api.post("/tokens", json={"role": "submitter", "name": name}).json()["token"]
    return farm.client(token)


def submit_with(api, manifest, **query):
    snapshot_id = api.post("/snapshots", json=manifest).json()["id"]
    query |= {"snapshot_id": snapshot_id}
    return api.post("/jobs", json=job_template(python_step("pass")), params=query).json()


@pytest.mark.own_server
def test_neither_a_hash_nor_a_snapshots_id_gives_another_users_files(farm):
    ann, bob = as_user(farm, "ann"), as_user(farm, "bob")
    chunk = put_content(ann, SECRET)
    manifest = {"files": [{"path": "/shots/a", "chunks": [chunk]}]}
    job, asked = submit_with(ann, manifest), {"hashes": [chunk[0]]}
    assert ann.post("/file-store/missing", json=asked).json()["hashes"] == []

    assert bob.post("/file-store/missing", json=asked).json()["hashes"] == [chunk[0]]
    assert bob.post("/snapshots", json=manifest).json() == {"missing": [chunk[0]], "id": ""}
    query = {"snapshot_id": job["upload"]["snapshot_id"]}
    assert bob.post("/jobs", json=job_template(python_step("")), params=query).status_code == 422
    assert bob.post(f"/jobs/{job['id']}/resubmit", json={}).status_code == 403
    for job_id in (job["id"], submit_with(bob, {})["id"]):
        assert bob.post(f"/jobs/{job_id}/chunks", json=asked).status_code == 409

    put_path = bob.post("/file-store/missing", json=asked).json()["put_path"]
    false = PackWriter()
    false.add(chunk[0], b"something else")
    assert bob.put(put_path, content=b"".join(false.pieces)).status_code == 400
    assert bob.get(put_path).status_code == 403
    assert bob.put(put_path[:-12] + "A" * 12, content=b"x").status_code == 403

    stored_bytes = farm.get("/file-store")["stored_bytes"]
    put_content(bob, SECRET)
    assert bob.post("/snapshots", json=manifest).json()["id"]
    assert farm.get("/file-store")["stored_bytes"] == stored_bytes


def test_a_worker_moves_only_the_files_of_its_own_attempt_while_it_runs(farm):
    own, other = put_content(farm.api, b"its input"), put_content(farm.api, SECRET)
    submit_with(farm.api, {"files": [{"path": "/x/a", "chunks": [other]}]}, paused=True)
    files = [{"path": "/shots/scene", "chunks": [own]}]
    submit_with(farm.api, {"files": files, "outputs": [{"folder": "/shots"}]})
    credential = enroll(farm)["credential"]
    worker, stranger = farm.client(credential), farm.client(enroll(farm)["credential"])
    with open_link(farm, credential, hello(profile(takes_uploads=True))) as link:
        while not isinstance(assign := link.receive(), wire.Assign):
            pass
        path = f"/worker/attempts/{assign.attempt_id}/files"
        [part] = worker.post(f"{path}/chunks", json={"hashes": [own[0]]}).json()["ranges"]
        assert worker.get(part["url"]).content.endswith(b"its input")
        assert worker.post(f"{path}/chunks", json={"hashes": [other[0]]}).status_code == 409
        assert stranger.post(f"{path}/chunks", json={"hashes": [own[0]]}).status_code == 404
        assert stranger.get(f"{path}/manifest").status_code == 404

        def store(name, *chunks):
            return worker.post(
                f"{path}/outputs", json={"files": [{"path": name, "chunks": chunks}]}
            )

        for name in ("/home/ann/.bashrc", "/shots/../etc/x", "/shots/scene", "/shotsx/a", "C:\\a"):
            assert store(name).status_code == 422, name
        assert store("/shots/copy", other).json()["missing"] == [other[0]]
        assert store("/shots/empty").json()["missing"] == []

        link.send(wire.Finished(assign.attempt_id, Outcome.SUCCEEDED, 0))
        while not isinstance(link.receive(), wire.Acknowledge):
            pass
        assert worker.get(f"{path}/manifest").status_code == 404


def test_a_download_follows_no_link_and_takes_no_path_from_another_machine(farm):
    farm.start_worker()
    desk = Desk(farm, {"a": b"new", "sub/b": b"new"})
    job_id = desk.submit()["id"]
    farm.wait_for_job(job_id)

    elsewhere = {"HOME": str(farm.root / "other home"), "SQI_SERVER_URL": farm.url}
    result = farm.sqi("download", job_id, "--json", env=elsewhere | {"SQI_TOKEN": farm.admin_token})
    assert len(json.loads(result.stdout)) == 2
    assert read_files(farm.root / f"Test-{job_id[:8]}") == {"a": b"new", "sub/b": b"new"}
    assert not desk.out.exists()

    write_files(private := farm.root / "private", {"a": b"mine", "b": b"mine"})
    desk.out.mkdir()
    (desk.out / "a").symlink_to(private / "a")
    (desk.out / "sub").symlink_to(private)
    assert "sub is a link" in farm.sqi("download", job_id, expect=1).stderr
    (desk.out / "sub").unlink()
    farm.sqi("download", job_id)
    assert read_files(private) == {"a": b"mine", "b": b"mine"}
    assert (desk.out / "a").read_bytes() == b"new"


def test_a_task_cannot_lead_the_worker_out_of_its_copy(farm):
    farm.start_worker()
    write_files(private := farm.root / "private", {"a": b"the worker's own"})
    desk = Desk(farm, {"a": b"input"})
    swap = "".join(
        f"shutil.rmtree({it}); {it}.symlink_to({str(private)!r})\n" for it in ("source", "out")
    )
    step = file_step(f"assert (source / 'a').read_text() == 'input'\n{swap}", frames="1-2")
    desk.render(step)
    assert read_files(private) == {"a": b"the worker's own"}
    assert not desk.out.exists()


def test_names_that_differ_only_in_case_are_refused_before_anything_is_sent(farm):
    desk = Desk(farm, {"Wood.png": SECRET + b"1", "wood.png": SECRET + b"2"})
    desk.submit(expect=2)
    assert "differ at most in case" in desk.stderr
    asked = {"hashes": [hash_of(SECRET + b"1")]}
    assert farm.api.post("/file-store/missing", json=asked).json()["hashes"] == asked["hashes"]
