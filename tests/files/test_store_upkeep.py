"""Backups, moves, deletion and collection keep every file that a job needs, and no other."""

import zlib

import pytest

from tests.support.farm import TIMEOUT_S, Farm, wait_until
from tests.support.store_rig import LARGE, MARK, only_in_folder, wait_for_status
from tests.support.uploads import Desk, file_step, noise, read_files

FILES = {"a": noise(500_000), "deep/b": b"b" * 99}
LOST = "the file store has lost some of this job's files"


def finished_and_paused_jobs(rig):
    """Each id with the outputs that the job has, or will have."""
    rig.start_server()
    rig.start_worker()
    later = {"c": noise(9999, 1)}
    jobs = {Desk(rig.farm, FILES).render()["id"]: FILES}
    jobs[Desk(rig.farm, later, "later").submit(flags=["--paused"])["id"]] = later
    rig.farm.workers["worker"].terminate()  # or a server that starts would first wait for it
    rig.farm.wait_for_worker("worker", "offline")
    return jobs


def assert_jobs_go_on(farm, jobs):
    farm.start_worker("new")
    farm.sqi("resume", list(jobs)[-1])
    for job_id, files in jobs.items():
        farm.sqi("download", job_id, "--wait", "--to", farm.root / job_id)
        assert read_files(farm.root / job_id) == files


def back_up(farm, *arguments, expect=0):
    result = farm.run("sqi-server", "backup", "--data-dir", farm.server_dir, *arguments)
    assert result.returncode == expect, result.stderr
    return result.stderr


def delete(farm, job_id):
    farm.api.post(f"/jobs/{job_id}/cancel")
    farm.api.delete(f"/jobs/{job_id}").raise_for_status()


def wait_for_stored_bytes(rig, least, most):
    def is_reached():
        total = rig.farm.get("/file-store")["stored_bytes"]
        return least <= total <= most and total == sum(rig.pack_sizes().values())

    wait_until(is_reached, f"the store to hold {least} to {most} bytes")


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_backup_is_a_whole_farm_with_its_files_in_a_folder(rig):
    jobs, root = finished_and_paused_jobs(rig), rig.farm.root
    place = [f"--file-store={it}" for it in rig.settings.values()]
    back_up(rig.farm, root / "restored/server", *place)
    assert "does not hold this farm's" in back_up(rig.farm, "no", "--file-store=typo", expect=1)
    back_up(rig.farm, "bare", "--no-files")
    assert not (root / "no").exists()
    assert not (root / "bare/files").exists()

    rig.blobs.delete(lost := list(rig.pack_sizes())[:1])
    assert f"such as {lost[0]}" in back_up(rig.farm, "rest", *place, expect=1)
    assert read_files(root / "rest/files").keys() == {"sqi-file-store", *rig.pack_sizes()}

    rig.blobs.delete(list(rig.pack_sizes()))
    with Farm(root / "restored") as restored:
        restored.start_server()
        assert_jobs_go_on(restored, jobs)


@pytest.mark.slow
@pytest.mark.sqlite_only
@only_in_folder
def test_files_stay_with_a_farm_that_moves_to_postgres(rig, postgres):
    farm, jobs = rig.farm, finished_and_paused_jobs(rig)
    rig.kill(farm.server)
    url = postgres.create_database()
    result = farm.run("sqi-server", "copy-database", "--data-dir", farm.server_dir, "--to", url)
    assert result.returncode == 0, result.stderr
    rig.start_server(database=url)
    assert_jobs_go_on(farm, jobs)
    assert Desk(farm, FILES, "again").submit(flags=["--paused"])["upload"]["sent_bytes"] == 0
    for job in farm.get("/jobs")["items"]:
        delete(farm, job["id"])
    wait_for_stored_bytes(rig, 0, 0)


def test_deleting_a_job_frees_all_but_what_another_job_shares(rig):
    farm = rig.farm
    rig.start_server()
    first = Desk(farm, FILES | {"own": noise(700_000, 1)}).submit()["id"]
    desk = Desk(farm, FILES, "second")
    second = desk.submit()["id"]
    delete(farm, first)
    wait_for_stored_bytes(rig, 500_000, 501_000)
    rig.start_worker()
    farm.sqi("download", second, "--wait")
    assert read_files(desk.out) == FILES
    delete(farm, second)
    wait_for_stored_bytes(rig, 0, 0)
    for table in ("chunks", "chunk_senders", "chunk_uses", "snapshots", "stored_outputs"):
        assert farm.sql(f"SELECT count(*) FROM {table}") == [(0,)]


@pytest.mark.slow
@only_in_folder
def test_retention_frees_inputs_and_outputs(rig):
    rig.start_server(retention="1s")
    Desk(rig.farm, FILES).submit("(out / 'a').write_bytes(os.urandom(9999))")
    assert rig.pack_sizes()
    rig.start_worker()
    wait_for_stored_bytes(rig, 0, 0)
    assert rig.farm.get("/jobs")["items"] == []


@pytest.mark.slow
def test_an_upload_sends_again_what_is_collected_under_it(rig):
    farm = rig.farm
    rig.start_server()
    first = Desk(farm, FILES).submit()["id"]
    desk = Desk(farm, FILES | {"large": LARGE}, "second")
    rig.relay.hold_at(MARK)
    client = farm.spawn("upload", "sqi", *desk.arguments())
    rig.wait_until_mostly_stored()
    before = set(rig.pack_sizes())
    delete(farm, first)
    wait_until(lambda: before - set(rig.pack_sizes()), "the first job's pack to go")
    rig.relay.byte_count = 0
    rig.relay.release()
    assert client.wait(TIMEOUT_S) == 0
    assert rig.relay.byte_count < 7_000_000  # what it had sent itself was left alone
    rig.start_worker()
    farm.sqi("download", farm.get("/jobs")["items"][0]["id"], "--wait")
    assert read_files(desk.out) == read_files(desk.source)


@pytest.mark.slow
@only_in_folder
def test_what_an_upload_has_left_goes_after_a_day(rig):
    farm = rig.farm
    rig.start_server()
    other = Desk(farm, name="other").submit()["id"]
    rig.relay.hold_at(MARK)
    client = farm.spawn("upload", "sqi", *Desk(farm, {"a": LARGE}).arguments())
    rig.wait_until_mostly_stored()
    rig.kill(client)
    farm.sql("UPDATE packs SET created_at = created_at - 86400, review_at = review_at - 86400")
    delete(farm, other)  # which starts a collection
    wait_for_stored_bytes(rig, 0, 0)


def pack_with(rig, mark):
    return next(key for key in rig.pack_sizes() if mark in bytes(rig.blobs.get(key).bytes()))


def spoil(rig, keys):
    """One in each way."""
    blobs = rig.blobs
    gone, cut, changed = keys
    blobs.delete(gone)
    blobs.put(cut, bytes(blobs.get(cut).bytes())[:1000])
    content = bytearray(blobs.get(changed).bytes())
    content[len(content) // 2] ^= 1
    blobs.put(changed, content)


@pytest.mark.slow
def test_one_upload_mends_all_of_a_jobs_damaged_packs(rig):
    farm = rig.farm
    rig.start_server()
    # So large that the fetch fails before it has seen all the damage.
    desk = Desk(farm, {"a": LARGE, "b": noise(30_000_000, 1)})
    code = "import zlib; (out / 'a').write_text(str(zlib.crc32((source / 'b').read_bytes())))"
    job_id = desk.submit(code, flags=["--max-attempts=1"])["id"]
    marks = (LARGE[:32], LARGE[-32:], (desk.source / "b").read_bytes()[-32:])
    spoil(rig, [pack_with(rig, it) for it in marks])
    rig.start_worker()
    farm.wait_for_job(job_id, expect="failed")
    assert LOST in farm.sqi("job", job_id).stdout.replace("\n", " ")
    assert "is damaged or gone in" in farm.output("server")

    desk.submit(code, flags=["--paused"])
    farm.sqi("retry", job_id)
    farm.sqi("download", job_id, "--wait")
    assert read_files(desk.out) == {"a": b"%d" % zlib.crc32(noise(30_000_000, 1))}
    assert "Traceback" not in farm.output("server")


@pytest.mark.slow
@only_in_folder
@pytest.mark.parametrize("reader", ["command", "browser"])
def test_lost_outputs_are_named_as_such_and_rendered_again(rig, reader):
    farm = rig.farm
    rig.start_server()
    rig.start_worker()
    desk, code = Desk(farm), "import random; frame = {{Task.Param.Frame}}\n"
    code += "(out / str(frame)).write_bytes(random.Random(frame).randbytes(9999))"
    job_id = desk.submit(file_step(code, frames="1-4"), flags=["--tasks-per-worker=1"])["id"]
    farm.wait_for_job(job_id)
    spoil(rig, [pack_with(rig, noise(32, it)) for it in (1, 2, 3)])
    if reader == "command":
        said = farm.sqi("download", job_id, expect=1).stderr
        assert f"the file store has lost {desk.out / '1'} and 2 more" in said
        assert (desk.out / "4").read_bytes() == noise(9999, 4)
    else:
        refusal = farm.api.get(f"/jobs/{job_id}/files.zip", follow_redirects=True)
        assert LOST in refusal.json()["detail"]
    farm.sqi("requeue", job_id, "--frames=1-3")
    farm.sqi("download", job_id, "--wait")
    assert read_files(desk.out) == {str(it): noise(9999, it) for it in range(1, 5)}


@pytest.mark.slow
@only_in_folder
def test_a_store_that_is_not_mounted_loses_nothing(rig):
    farm = rig.farm
    rig.start_server()
    desk = Desk(farm, FILES)
    job_id = desk.submit()["id"]
    (farm.server_dir / "files").rename(farm.root / "away")
    rig.start_worker()
    wait_for_status(farm, job_id, "does not hold this farm's files")
    (farm.root / "away").rename(farm.server_dir / "files")
    farm.sqi("download", job_id, "--wait")
    assert read_files(desk.out) == FILES
