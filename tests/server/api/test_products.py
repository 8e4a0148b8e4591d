"""Products, over HTTP and through the code of sqi-submitter's panels."""

import json

import pytest
from sqi_submitter.core.context import RenderTarget, SceneContext
from sqi_submitter.core.errors import SubmitterError
from sqi_submitter.core.joboptions import JobOptions
from sqi_submitter.core.mapping import prefill
from sqi_submitter.core.schema import FormModel
from sqi_submitter.core.session import SubmitterSession, group_products
from sqi_submitter.core.submit import submit_form

from sqi.integrations.presets import preset_names
from tests.support.farm import job_template, python_step

SCENE = SceneContext("/proj/shot.scene", "1-4", "/proj/out/", "arnold")
TARGET_FIELDS = {
    "blender": {"Scene": "Main", "ViewLayer": "Beauty"},
    "houdini": {"RopPath": "/out/karma1"},
    "maya": {"RenderLayer": "masterLayer"},
    "nuke": {"WriteNode": "Write1"},
}


def product(name, *definitions):
    more = {"parameterDefinitions": definitions} if definitions else {}
    template = job_template(python_step("pass"), extensions=["EXPR"], **more)
    return {"name": name, "format": "json", "template": json.dumps(template)}


def test_the_submitter_sends_every_preset_to_a_farm_with_tls(idle_farm, monkeypatch):
    farm = idle_farm
    farm.start_server("--tls")
    token = farm.api.post("/tokens", json={"role": "submitter", "name": "ann"}).json()["token"]
    monkeypatch.setenv("SQI_SERVER_URL", farm.url)
    monkeypatch.setenv("SQI_API_KEY", token)
    with pytest.raises(SubmitterError):
        SubmitterSession().farms()
    monkeypatch.setenv("SSL_CERT_FILE", str(farm.server_dir / "ca.pem"))
    session = SubmitterSession()
    assert not session.may_submit_as
    assert SubmitterSession(api_key=farm.admin_token).may_submit_as
    (only_farm,) = session.farms()
    (queue,) = session.queues(only_farm.id)
    place = {"farm_id": only_farm.id, "queue_id": queue.id}

    submitted = []
    for host, fields in TARGET_FIELDS.items():
        suggested, _ = group_products(session.products(), host)
        for name in [it.name for it in suggested]:
            assert name.startswith(host)
            parameters = session.parameters(name)
            form = FormModel.from_parameters(parameters)
            assert not form.validate()
            filled = prefill(parameters, SCENE, RenderTarget("target", "layer", extra=fields))
            form.apply_prefill(filled)
            form.set_value("ChunkSize", "")
            options = JobOptions(priority=60, project="ring")
            job = submit_form(session, name, form, **place, job_name="Shot", job_options=options)
            assert (job.name, job.owner, job.priority, job.project) == ("Shot", "ann", 60, "ring")
            assert job.task_counts.total == 4
            stored = farm.get(f"/jobs/{job.id}")["parameters"]
            assert stored == form.values() | {"ChunkSize": "1"}
            assert (stored["SceneFile"], stored["Version"]) == (SCENE.scene_path, "")
            submitted.append(name)
    not_for_panels = ("blender-read-scene", "ffmpeg-encode")
    assert submitted == [it for it in preset_names() if it not in not_for_panels]
    with pytest.raises(SubmitterError, match="SceneFile"):
        session.submit(submitted[0], parameters={}, **place)


@pytest.mark.own_server
def test_an_admins_products(farm):
    flag = {"name": "Flag", "type": "STRING", "allowedValues": ["YES", "NO"], "default": "NO"}
    images = {"label": "Images", "patterns": ["*.exr"]}
    chooser = {"control": "CHOOSE_INPUT_FILE", "fileFilterDefault": images}
    mine = product(
        "studio/x",
        flag | {"userInterface": {"control": "CHECK_BOX"}},
        {"name": "Fast", "type": "BOOL", "default": True},
        {"name": "Gain", "type": "FLOAT", "default": 1.5, "userInterface": {"decimals": 2}},
        {"name": "Size", "type": "INT", "allowedValues": [1, 2], "default": 2},
        {"name": "Ids", "type": "LIST[INT]", "default": [1, 2], "maxLength": 3},
        {"name": "Plate", "type": "PATH", "objectType": "FILE", "userInterface": chooser},
    )
    created = farm.api.post("/products", json=mine)
    assert created.status_code == 201, created.text
    farm.server.terminate()
    farm.server.wait()
    farm.start_server()
    for spelling in ("studio/x", "studio%2Fx"):
        assert farm.get(f"/products/{spelling}") == created.json()
        described = farm.get(f"/products/{spelling}/parameters")
        assert [(it["default"], it["allowed_values"]) for it in described] == [
            ("NO", ["NO", "YES"]),
            ("true", ["false", "true"]),
            ("1.5", None),
            ("2", ["1", "2"]),
            ("[1, 2]", None),
            (None, None),
        ]
        assert described[2]["user_interface"]["decimals"] == 2
        assert described[4]["max_length"] is None
        assert described[5]["file_filter_default"] == images
        as_a_form_sends = {it["name"]: it["default"] or "/a.exr" for it in described}
        job = farm.api.post(f"/products/{spelling}/jobs", json={"parameters": as_a_form_sends})
        assert job.json()["parameters"]["Plate"] == "/a.exr", job.text

    preset = preset_names()[0]
    broken = product("studio/x", {"name": "Size", "type": "INT", "default": "big"})
    for method, path, body, status, cause in [
        ("POST", "", mine, 409, "already"),
        ("POST", "", product(preset), 409, "built-in"),
        ("POST", "", product("Studio"), 400, "name"),
        ("POST", "", product("studio/jobs"), 400, "/jobs"),
        ("POST", "", broken | {"name": "other"}, 422, "other:1"),
        ("PUT", "/studio/x", broken, 422, "default"),
        ("PUT", "/studio/x", product("studio/y"), 400, "renamed"),
        ("PUT", f"/{preset}", product(preset), 403, "built in"),
        ("DELETE", f"/{preset}", None, 403, "built in"),
        ("POST", "/studio/y/jobs", {}, 404, "studio/x"),
        ("POST", "/studio/x/jobs", {"parameters": {"Plat": "/a"}}, 422, "Plate"),
    ]:
        response = farm.api.request(method, f"/products{path}", json=body)
        assert response.status_code == status, response.text
        assert cause in response.json()["detail"]
    assert farm.get("/products/studio/x") == created.json()


@pytest.mark.own_server
def test_a_repeat_gives_the_same_job_even_after_the_product_has_changed(farm):
    farm.api.post("/products", json=product("tool"))

    def submit(**body):
        return farm.api.post("/products/tool/jobs", json=body, headers={"Idempotency-Key": "k"})

    job_id = submit().json()["id"]
    changed = product("tool", {"name": "New", "type": "INT"})
    assert farm.api.put("/products/tool", json=changed).status_code == 200
    assert submit().json()["id"] == job_id
    assert submit(parameters={"New": "1"}).status_code == 422
    assert farm.get("/jobs")["total"] == 1
