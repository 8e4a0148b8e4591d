"""The job that is planned for a report, and what the server makes of its template."""

import msgspec
import pytest

from sqi.errors import InputError
from sqi.integrations.blender.report import FileUse, Problem, SceneReport
from sqi.integrations.presets import read_preset
from sqi.integrations.scenes import advice_for, is_scene, plan_scene_job
from sqi.model.matching.origins import find_origins
from sqi.model.matching.wording import describe_need
from sqi.templates.prepare import prepare_job

REPORT = SceneReport(
    path="/show/shot.blend",
    fingerprint="abc",
    saved_version="4.5",
    read_by_version="4.5",
    scene="Scene",
    scenes=["Scene"],
    frame_start=1,
    frame_end=4,
    frame_step=1,
    fps=24.0,
    output_path="//out/s_",
    file_format="PNG",
    is_movie=False,
    movie_path="",
    camera="Camera",
    cameras=["Camera"],
    view_layers=["ViewLayer"],
    engine="CYCLES",
    engine_addon="",
    device="CPU",
    resolution_x=64,
    resolution_y=36,
    reads=[],
    writes=[],
    problems=[],
)
MOVIE = {"is_movie": True, "file_format": "FFMPEG", "movie_path": "/show/out/s_0001-0004.mkv"}


def plan(parameters=None, *, movie=None, farm_has_gpu=False, **scene):
    report = msgspec.structs.replace(REPORT, **scene)
    return plan_scene_job(report, parameters or {}, movie=movie, farm_has_gpu=farm_has_gpu)


def prepared(job):
    return prepare_job(job.template, job.parameters, job.source)


def origins(job):
    step = prepared(job).steps[0]
    found = find_origins(step.plan, step.requirements.needs)
    return {describe_need(need): origin for need, origin in found.items()}


def failure(kind, message="it is wrong"):
    return Problem(kind, message, is_failure=True)


def verdicts(job):
    return [(it.kind, it.is_failure) for it in job.problems]


@pytest.mark.parametrize("name", ["a.blend", "A.BLEND", "a.blend1", '"Z:\\a b.blend"'])
def test_scene_is_known_by_its_name(name):
    assert is_scene(name)
    assert not is_scene(name + ".yaml")


def test_job_has_the_files_name_as_text_and_the_scenes_frames():
    job = plan(path="/show/{{Param.Frames}} é.blend", frame_start=-3, frame_end=6, frame_step=4)

    assert job.parameters["Frames"] == "-3-5:4"
    assert job.parameters["SceneFingerprint"] == "abc"
    made = prepared(job)
    assert made.name == "{{Param.Frames}} é"
    assert [(it.name, it.tasks.count) for it in made.steps] == [("Render", 3)]


def test_needs_become_requirements_that_say_where_they_came_from():
    problems = [failure("missing-engine"), failure("newer-file")]
    job = plan(engine="LUXCORE", device="GPU", farm_has_gpu=True, problems=problems)

    assert job.problems == []
    assert origins(job) == {
        'attr.worker.tag.blender anyOf [">=4.5"]': "the scene was saved by Blender 4.5",
        'attr.worker.tag.blender-luxcore anyOf ["true"]': (
            "the scene renders with the engine LUXCORE"
        ),
        "amount.worker.gpu min 1": "the scene is set to render on a GPU",
    }


def test_parameters_lift_the_scenes_needs():
    given = {"Device": "cpu", "Allow": "newer-file, missing-engine"}
    job = plan(given, engine="LUXCORE", device="GPU", farm_has_gpu=True)

    requirements = prepared(job).steps[0].requirements
    assert {describe_need(it) for it in requirements.needs} == {
        'attr.worker.tag.blender anyOf ["true"]'
    }


def test_gpu_scene_on_a_farm_without_one_is_a_warning():
    job = plan(device="GPU")

    assert verdicts(job) == [("cpu-fallback", False)]
    assert not prepared(job).steps[0].requirements.amounts


@pytest.mark.parametrize(
    ("asked", "sent", "problems"),
    [
        ("5.0", "5.0", []),
        ("4.5", "4.5", []),
        ("<5", "<5,>=4.5", []),
        ("4.2", "4.2", [("newer-file", True)]),
        (">=", ">=", []),
    ],
)
def test_version_is_narrowed_to_those_that_can_open_the_file(asked, sent, problems):
    job = plan({"Version": asked})

    assert (job.parameters["Version"], verdicts(job)) == (sent, problems)


def test_only_the_allowed_kind_becomes_a_warning():
    job = plan(
        {"Allow": "missing-file"}, problems=[failure("missing-file"), failure("script-error")]
    )

    assert verdicts(job) == [("missing-file", False), ("script-error", True)]


def test_a_studio_s_own_engine_is_required_too():
    job = plan(engine="HOME_MADE", problems=[failure("missing-engine")])

    assert "attr.tag.blender-engine_home_made" in job.template
    assert verdicts(job) == []


@pytest.mark.parametrize(
    ("given", "scene", "images"),
    [
        ({}, {}, "/show/out/s_####.png"),
        ({}, {"output_path": "//"}, "/show/####.png"),
        ({}, {"output_path": "//..\\a#\\f.##.png"}, "/a#/f.##.png"),
        ({}, {"output_path": "//f.##.png", "file_format": "OPEN_EXR"}, "/show/f.##.exr"),
        ({}, {"output_path": "//{scene_name}/{fps:###}_"}, "/show/Scene/024_####.png"),
        ({"Format": "jpg"}, {}, "/show/out/s_####.jpg"),
        ({"OutputPath": "/r/f.%03d.exr"}, {}, "/r/f.###.exr"),
        ({"SceneFile": "Z:\\show\\shot.blend"}, {}, "Z:\\show\\out\\s_####.png"),
        ({}, MOVIE, "/m/cut_frames/####.png"),
    ],
)
def test_encoder_reads_the_images_that_the_render_writes(given, scene, images):
    values = plan(given, movie="/m/cut.mp4", **scene).parameters

    assert (values["OutputPath"], values["Images"]) == (images, images)


def test_movie_of_a_stereo_scene_shows_the_first_view():
    writes = [FileUse(f"/show/out/s_0001_{eye}.png", "the scene", False) for eye in "LR"]
    values = plan(movie="/m/cut.mp4", writes=writes).parameters

    assert values["OutputPath"] == "/show/out/s_####.png"
    assert values["Images"] == "/show/out/s_####_L.png"


def test_movie_scene_is_rendered_as_images_and_then_encoded_where_it_says():
    # A worker read it, and sees Z:\show as /show.
    job = plan({"SceneFile": "Z:\\show\\shot.blend"}, fps=23.976024627685547, **MOVIE)

    assert job.parameters["MovieFile"] == "Z:\\show\\out\\s_0001-0004.mkv"
    assert (job.parameters["Format"], job.parameters["FrameRate"]) == ("PNG", "23.976")
    steps = prepared(job).steps
    assert [(it.name, it.depends_on) for it in steps] == [("Render", ()), ("Encode", (0,))]


@pytest.mark.parametrize("given", [{"Format": "EXR"}, {"OutputPath": "/r/f.####.png"}])
def test_asking_a_movie_scene_for_images_gives_no_movie(given):
    assert "MovieFile" not in plan(given, **MOVIE).parameters


def test_movie_scenes_own_path_does_not_matter_once_another_is_given():
    scene = {
        **MOVIE,
        "writes": [FileUse("Q:\\a.mkv", "the scene", False)],
        "problems": [failure("unwritable-output", "the scene cannot save to Q:")],
    }

    assert verdicts(plan(**scene)) == [("unwritable-output", True)]
    assert verdicts(plan(movie="/m/cut.mp4", **scene)) == []


@pytest.mark.parametrize(
    ("movie", "given", "fix"),
    [
        ("/m/cut", {}, "ends in .mp4"),
        ("/m/cut.mp4", {"Format": "CINEON"}, "Format=PNG"),
        (None, {"OutputPath": "/r/f.png"}, "/r/f.####.png"),
        (None, {"OutputPath": "/r/f.#.png", "Format": "exr"}, "/r/f.#.exr"),
        (None, {"Format": "bogus"}, "one of PNG"),
    ],
)
def test_output_that_cannot_be_made_is_refused_with_the_fix(movie, given, fix):
    with pytest.raises(InputError, match=fix):
        plan(given, movie=movie)


@pytest.mark.parametrize(
    ("frames", "step", "name"),
    [("2", 1, "s_0002-0002"), ("3 1", 1, "s_0001-0003"), ("", 2, "s_0001-0004")],
)
def test_a_movie_of_some_frames_does_not_replace_the_whole_one(frames, step, name):
    job = plan({"Frames": frames}, frame_start=1, frame_end=4, frame_step=step, **MOVIE)
    assert job.parameters["MovieFile"].endswith(f"/{name}.mkv")


def test_advice_keeps_what_is_allowed_and_offers_only_what_can_be():
    allowed = {"Allow": "newer-file"}
    assert advice_for([failure("missing-file")], allowed).endswith("Allow=newer-file,missing-file.")
    assert advice_for([failure("missing-camera")], allowed) == "Mend the scene."


def test_a_frame_past_blender_s_limit_is_refused_in_plain_words():
    values = {"SceneFile": "/a.blend", "Frames": "1048575"}
    with pytest.raises(InputError, match=r"to 1048574\. Choose Frames within them$"):
        prepare_job(read_preset("blender-batch-render"), values)
