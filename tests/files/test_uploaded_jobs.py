"""Files that travel with a job, through the installed commands."""

import io
import json
import os
import shutil
import zipfile

import pytest

from sqi.client import Client, ConflictError, Template
from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import SMALL, waiting_for
from tests.support.locations import add_location
from tests.support.uploads import (
    COPY,
    IN_AND_OUT,
    Desk,
    file_step,
    noise,
    path_parameter,
    read_files,
    size_on_disk,
    write_files,
)

FILES = {"a.txt": b"a" * 999, "empty": b"", "é ü/deep/b.bin": noise(3_000_000), "twin": b"a" * 999}
FRAME = "{{Task.Param.Frame}}"


def test_a_job_runs_from_its_snapshot_and_only_what_is_missing_moves_again(farm):
    desk = Desk(farm, FILES)
    (desk.source / "tool").write_text("#!/bin/sh\n")
    (desk.source / "tool").chmod(0o755)
    (desk.source / "no files").mkdir()
    (desk.source / "loop").symlink_to(desk.source)
    (desk.source / "broken").symlink_to("nowhere")
    (desk.source / "linked").symlink_to("a.txt")
    files = FILES | {"tool": b"#!/bin/sh\n", "linked": FILES["a.txt"]}
    code = f"assert (source / 'no files').is_dir()\n{COPY}"
    job = desk.submit(code)
    total_bytes = sum(map(len, files.values()))
    assert job["upload"]["total_bytes"] == total_bytes
    assert 3_000_000 < job["upload"]["sent_bytes"] < total_bytes
    assert desk.submit(code, flags=["--paused"])["upload"]["sent_bytes"] == 0

    shutil.rmtree(desk.source)
    farm.start_worker()
    farm.wait_for_job(job["id"])
    assert not desk.out.exists()
    assert f"Downloaded 6 files to {desk.out}." in farm.sqi("download", job["id"]).stderr
    assert read_files(desk.out) == files
    assert [it for it in files if os.access(desk.out / it, os.X_OK)] == ["tool"]
    listed = json.loads(farm.sqi("outputs", job["id"], "--json").stdout)
    assert {it["path"] for it in listed} == {str(desk.out / it) for it in files}

    (desk.out / "a.txt").unlink()
    (desk.out / "twin").write_bytes(b"retouched")
    (desk.out / "notes").write_bytes(b"mine")
    again = json.loads(farm.sqi("download", job["id"], "--json").stdout)
    assert {os.path.basename(it["path"]) for it in again if it["is_new"]} == {"a.txt", "twin"}
    assert read_files(desk.out) == files | {"twin.changed": b"retouched", "notes": b"mine"}

    farm.sqi("download", job["id"], "--to", f'"{farm.root}/a review"')
    assert read_files(farm.root / "a review") == files
    archive = farm.api.get(f"/jobs/{job['id']}/files.zip", follow_redirects=True)
    with zipfile.ZipFile(io.BytesIO(archive.content)) as zipped:
        assert {it: zipped.read(it) for it in zipped.namelist()} == files


def test_an_insertion_sends_only_the_chunks_around_it(farm):
    content = noise(40_000_000)
    desk = Desk(farm, {"cache.abc": content})
    desk.submit()
    write_files(desk.source, {"cache.abc": content[:9_000_000] + b"new" + content[9_000_000:]})
    assert 0 < desk.submit()["upload"]["sent_bytes"] < 5_000_000


def test_waiting_writes_each_frame_as_it_arrives_over_an_earlier_render(farm):
    farm.start_worker()
    desk = Desk(farm)
    write_files(desk.out, {"f1": b"yesterday's"})
    # The second frame ends only once the first is on the artist's disk.
    arrived = f"pathlib.Path({str(desk.out / 'f1')!r}).read_text() == '1'"
    code = f"while {FRAME} == 2 and not {arrived}: time.sleep(0.02)\n"
    desk.render(file_step(f"{code}(out / 'f{FRAME}').write_text('{FRAME}')", frames="1-2"))
    assert read_files(desk.out) == {"f1": b"1", "f2": b"2"}


def test_later_steps_and_dependent_jobs_get_the_outputs(farm):
    farm.start_worker("one", tags="role=first")
    farm.start_worker("other", tags="role=second")
    first, second = ({"attr.worker.tag.role": [it]} for it in ("first", "second"))
    frames = file_step(f"(out / 'f{FRAME}').write_text('{FRAME}')", frames="1-3", attributes=first)
    join = "(out / 'all').write_text(''.join(it.read_text() for it in sorted({}.iterdir())))"
    after = {"dependencies": [{"dependsOn": "Work"}], "attributes": second}
    desk = Desk(farm)
    job = desk.submit(frames, file_step(join.format("out"), "Join", **after), flags=["--paused"])

    comp = Desk(farm, name="comp")
    comp.source = desk.out
    assert comp.submit(expect=2) is None
    assert f"parameter In: {desk.out} does not exist" in comp.stderr
    later = comp.submit(join.format("source"), flags=["--depends-on", job["id"]])
    farm.sqi("resume", job["id"])
    farm.sqi("download", later["id"], "--wait")
    assert read_files(comp.out) == {"all": b"123123"}

    plain = farm.submit(job_template(python_step("pass")), depends_on=job["id"])
    assert [it["kind"] for it in farm.get(f"/jobs/{plain}")["warnings"]] == ["needs-upload"]


def test_no_task_spoils_the_inputs_or_the_cache_for_another(farm):
    farm.start_worker()
    desk = Desk(farm, {"small": b"good", "gone": b"here", "large": noise(9_000_000)})
    code = f"""
time.sleep(0.1)
seen = [(source / name).read_bytes()[:4] for name in ('small', 'gone', 'large')]
(out / 'f{FRAME}').write_bytes(b''.join(seen))
before = (source / 'small').stat()
(source / 'small').write_bytes(b'evil')
os.utime(source / 'small', ns=(before.st_atime_ns, before.st_mtime_ns))
(source / 'gone').unlink()
if os.access(source / 'large', os.W_OK):
    open(source / 'large', 'r+b').write(b'evil')
for chunk in pathlib.Path({str(farm.root / "worker/cache")!r}).glob('??/*'):
    chunk.write_bytes(b'evil')
"""
    desk.render(file_step(code, frames="1-5", amounts=SMALL), flags=["--tasks-per-worker=2"])
    assert read_files(desk.out) == {f"f{it}": b"goodhere" + noise(4) for it in range(1, 6)}
    assert read_files(desk.source)["small"] == b"good"


def test_the_cache_stays_within_its_size_even_for_a_larger_job(farm):
    farm.start_worker(config="worker: {cache_size_mb: 4}")
    for seed in range(2):
        desk = Desk(farm, {"a": noise(6_000_000, seed)}, f"desk{seed}")
        desk.render()
        assert read_files(desk.out) == read_files(desk.source)
        assert 0 < size_on_disk(farm.root / "worker/cache") <= 4 * 2**20
    wait_until(lambda: not os.listdir(farm.root / "worker/copies"), "the copies to go")


def test_work_prefers_the_worker_that_has_its_files(farm):
    for name in ("a", "b", "c"):
        farm.start_worker(name)
    desk = Desk(farm, {"a": noise(1000)})
    for name in ("b", "c"):
        write_files(desk.source, {"a": name.encode()})
        desk.render("pass", flags=["--only", name])
        (task,) = farm.tasks(desk.render("pass")["id"])
        assert farm.attempts(task["id"])[0]["worker_name"] == name


def test_a_session_lasts_from_task_to_task(farm):
    farm.start_worker()
    enter = {"command": "sh", "args": ["-c", "echo $$ > '{{Param.Out}}/entered'"]}
    actions = {"onEnter": enter, "onExit": {"command": "true"}}
    code = f"shutil.copy(out / 'entered', out / 'f{FRAME}')"
    environments = [{"name": "E", "script": {"actions": actions}}]
    desk = Desk(farm)
    desk.render(
        file_step(code, frames="1-3", stepEnvironments=environments), flags=["--tasks-per-worker=1"]
    )
    written = read_files(desk.out)
    assert len(written) == 4
    assert len(set(written.values())) == 1


def test_files_on_a_storage_location_stay_there(farm):
    share = farm.root / "mounted"
    write_files(share, {"in/a": b"shared"})
    desk = Desk(farm, {"a": b"shared"})
    add_location(farm, macos=str(desk.source.parent), linux=str(share))
    farm.start_worker()
    assert desk.render()["upload"]["total_bytes"] == 0
    assert read_files(share / "out") == {"a": b"shared"}

    # One worker has not mounted it, so the files are sent, and only that one fetches them.
    (location,) = farm.get("/storage-locations")
    roots = location["roots"] | {"cloud": str(farm.root / "unmounted")}
    farm.api.put(f"/storage-locations/{location['id']}", json={"name": "proj", "roots": roots})
    farm.start_worker("far", config="worker: {compute_location: cloud}")
    wait_until(lambda: not farm.get("/file-store")["shared_roots"], "the worker to tell")
    code = "(out / 'from').write_text(str((source / 'a').resolve()) + (source / 'a').read_text())"
    for worker, place in (("worker", share), ("far", farm.root / "far")):
        assert desk.render(code, flags=["--only", worker])["upload"]["total_bytes"] == 6
        assert (desk.out / "from").read_text().startswith(str(place))
        assert (desk.out / "from").read_text().endswith("shared")


def test_a_bundle_names_files_and_data_flow_decides_the_rest(farm):
    farm.start_worker()
    files = {"tex/a": b"a", "one": b"1", "s.0001.exr": b"x", "s.0002.exr": b"y", "s.txt": b"no"}
    write_files(project := farm.root / "project", files | {"state": b"old", "secret": b"no"})
    code = """
import pathlib
root = pathlib.Path(r'{{Param.Root}}')
found = sorted(it.relative_to(root).as_posix() for it in root.rglob('*') if it.is_file())
(root / 'renders/list').write_text(' '.join(found) + r' {{Param.Tool}}')
(root / 'state').write_text((root / 'state').read_text() + ' new')
(root / 'scratch').write_text('not an output')
"""
    parameters = [
        path_parameter("Root", "NONE") | {"default": "."},
        path_parameter("Images", "IN", "FILE") | {"default": "s.####.exr"},
        path_parameter("State", "INOUT", "FILE") | {"default": "state"},
        {"name": "Tool", "type": "PATH", "default": "/bin/sh"},
    ]
    template = job_template(python_step(code), parameterDefinitions=parameters)
    bundle = {
        "template.json": json.dumps(template).encode(),
        "asset_references.yaml": b"assetReferences:\n  inputs:\n    filenames: [one]\n"
        b"    directories: [tex]\n  outputs:\n    directories: [renders]\n  referencedPaths: []",
    }
    write_files(project, bundle)
    result = farm.sqi("submit", project, "--upload", "--wait", "-pTool=/bin/sh")
    assert "parameter Tool has no dataFlow, so it is not uploaded" in result.stderr
    listed = b"one s.0001.exr s.0002.exr state tex/a /bin/sh"
    outputs = {"renders/list": listed, "state": b"old new"}
    assert read_files(project) == files | bundle | outputs | {"secret": b"no"}

    (project / "one").unlink()
    refused = farm.sqi("submit", project, "--upload", expect=2)
    assert f"asset_references.yaml:3: {project}/one does not exist" in refused.stderr


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("path = source / 'new'; path.write_text('x')", "is not where the job's outputs go"),
        ("path = out / 'link'; path.symlink_to('/etc/passwd')", "is a link"),
        ("path = out / 'a'; path.touch(); (out / 'A').touch()", "differ at most in case"),
    ],
)
def test_a_task_fails_if_what_it_announced_cannot_be_stored(farm, code, cause):
    farm.start_worker()
    desk = Desk(farm)
    job = desk.render(f"{code}\nprint('sqi_output:', path)", expect=1)
    assert cause in desk.stderr
    assert f"{desk.source.parent}/" in desk.stderr
    assert farm.get(f"/jobs/{job['id']}/files")["items"] == []
    assert farm.get(f"/jobs/{job['id']}/outputs")["items"] == []


def test_a_failed_task_keeps_the_frames_that_it_announced_and_nothing_half_written(farm):
    farm.start_worker()
    desk = Desk(farm)
    code = (
        "(out / 'a').write_text('a'); print('sqi_output:', out / 'a'); (out / 'b').touch(); 1 / 0"
    )
    desk.render(code, expect=1)
    assert read_files(desk.out) == {"a": b"a"}


def test_a_canceled_task_stores_nothing(farm):
    farm.start_worker()
    code = "(out / 'a').touch(); print('sqi_output:', out / 'a')\n" + waiting_for(farm.root / "no")
    job_id = Desk(farm).submit(code)["id"]
    task_id = farm.tasks(job_id)[0]["id"]
    farm.wait_for_log(task_id, "sqi_output")
    farm.sqi("cancel", job_id)
    wait_until(lambda: farm.attempts(task_id)[0]["outcome"], "the attempt to end")
    assert "has stored no output" in farm.sqi("download", job_id).stderr
    assert farm.get(f"/jobs/{job_id}/outputs")["items"] == []


def test_the_python_client_uploads_and_downloads(farm):
    farm.start_worker()
    desk, seen = Desk(farm, FILES), []
    template = Template.from_file(desk.arguments()[1])
    values = {"In": desk.source, "Out": desk.out}
    with Client() as client:
        job = client.submit(template, values, upload=True, on_progress=lambda *it: seen.append(it))
        assert seen[-1] == (job.upload.total_bytes,) * 2
        files = client.download(job.id, wait=True)
        assert {it.path for it in files if it.is_new} == {desk.out / it for it in FILES}
        assert not any(it.is_new for it in client.download(job.id))
        assert client.file_store().stored_bytes > 3_000_000
        with pytest.raises(ConflictError, match="submitted without --upload"):
            client.download(client.submit(template, values, paused=True).id)


def test_a_copy_of_the_job_shares_its_snapshot_but_takes_no_new_path(farm):
    farm.start_worker()
    desk = Desk(farm, {"a": b"a"})
    job_id = desk.render()["id"]
    shutil.rmtree(desk.source.parent)
    refused = farm.sqi("resubmit", job_id, f"-pIn={farm.root}", expect=2)
    assert "submit it again with --upload" in refused.stderr
    farm.sqi("resubmit", job_id, f"-pOut={desk.out}/v2", "--wait")
    assert read_files(desk.out) == {"v2/a": b"a"}


@pytest.mark.own_server
def test_deleting_an_ended_job_frees_its_files(farm):
    job_id = Desk(farm, {"a": noise(1000)}).submit()["id"]
    assert "`sqi cancel" in farm.sqi("delete", job_id, expect=1).stderr
    farm.sqi("cancel", job_id)
    farm.sqi("delete", job_id)
    wait_until(lambda: not farm.get("/file-store")["stored_bytes"], "the files to go")


def test_paths_as_users_type_them_lead_into_the_copy_and_lose_no_input(farm):
    farm.start_worker()
    desk = Desk(farm, {"scene": b"mine"})
    code = "(out / 'scene').write_text('changed'); open(r'{{Param.Output}}', 'w').write('movie')"
    parameters = [*IN_AND_OUT, {"name": "Output", "type": "PATH"}]
    file = farm.write_template(job_template(file_step(code), parameterDefinitions=parameters))
    values = [f'-pIn="{desk.source}"', f"-pOut={desk.source}/../in/", "-pOutput=desk/out/a.mp4"]
    farm.sqi("submit", file, "--upload", "--wait", *values)
    assert read_files(desk.source) == {"scene": b"changed", "scene.changed": b"mine"}
    assert read_files(desk.out) == {"a.mp4": b"movie"}


def test_a_task_finds_nothing_that_another_has_left_in_its_copy(farm):
    farm.start_worker()
    desk = Desk(farm, {"a": b"a"})
    code = f"""
(out / 'f{FRAME}').write_text((source / 'a').read_text() + str(os.listdir(out)))
(source / 'a').unlink()
(source / 'a').mkdir()
"""
    desk.render(file_step(code, frames="1-3"), flags=["--tasks-per-worker=1"])
    assert read_files(desk.out) == {f"f{it}": b"a[]" for it in (1, 2, 3)}


def test_no_dependent_job_reads_the_old_frames_on_the_artists_disk(farm):
    desk = Desk(farm, {"f": b"new"})
    write_files(desk.out, {"f": b"old"})
    first = desk.submit()["id"]
    middle = Desk(farm, name="middle").submit("pass", flags=["--depends-on", first])["id"]
    (farm.root / "link").symlink_to(desk.out)
    far, linked = Desk(farm, name="far"), Desk(farm, name="linked")
    far.source, linked.source = desk.out, farm.root / "link"
    jobs = [it.submit(flags=["--depends-on", on]) for it, on in ((far, middle), (linked, first))]
    farm.start_worker()
    for job in jobs:
        farm.sqi("download", job["id"], "--wait")
    assert read_files(far.out) == read_files(linked.out) == {"f": b"new"}
