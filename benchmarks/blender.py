"""Real frames through the farm, one a task, beside `blender -a` and AWS's adaptor.

For a quick trial with fewer frames: python -m benchmarks.blender FRAME_COUNT
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import yaml
from PIL import Image

from benchmarks.rig import RUN_COUNT, Row, check_recorded, seconds_of, temporary_farm
from sqi.integrations.presets import read_preset
from tests.support.farm import TERMINAL
from tests.support.programs import PROJECT_DIR

_ADAPTOR = PROJECT_DIR / "build/peers/bin/blender-openjd"
_ADAPTOR_FRAME_COUNT = 24  # 96 would take it three minutes
_TRIAL_SAMPLES = 16
# The adaptor reports its use to AWS, so it is told not to, and gets no network at all.
_OFFLINE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
_NO_TELEMETRY = {"DEADLINE_CLOUD_TELEMETRY_OPT_OUT": "true", "AWS_EC2_METADATA_DISABLED": "true"}


def measure(most_frames=96, run_count=RUN_COUNT):
    with temporary_farm() as farm:
        farm.start_server()
        farm.start_worker()
        trial_s = _Shot(farm.root, _TRIAL_SAMPLES, 6).alone().frame_s

        def shot_of(frame_s, frame_count):
            samples = max(1, round(_TRIAL_SAMPLES * frame_s / trial_s))
            return _Shot(farm.root, samples, min(frame_count, most_frames))

        yield _row(farm, shot_of(0.2, 96), run_count, 0.85, "one a task, with previews and checks")
        yield _adaptor_row(shot_of(0.2, _ADAPTOR_FRAME_COUNT))
        yield _row(farm, shot_of(1, 24), run_count, 0.95, "likewise")
        serial = _Shot(farm.root, 1, most_frames, "serial")
        yield _row(farm, serial, 1, 1.5, "that keep one core busy, with `auto`", "auto")


def _row(farm, shot, run_count, target, how, tasks_per_worker=None):
    pairs = []
    for _ in range(run_count):
        alone = shot.alone()
        pairs.append((alone, shot.on_farm(farm, alone, tasks_per_worker)))
    pairs.sort(key=lambda pair: pair[0].seconds / pair[1])
    alone, farm_s = pairs[len(pairs) // 2]
    ratio = alone.seconds / farm_s
    return Row(
        f"{shot.frame_count} Blender frames of {alone.frame_s:.2f} s, with a {alone.load_s:.1f} s "
        f"load, {how}",
        f"{farm_s:.1f} s, {ratio:.2f} of the speed of `blender -a` ({alone.seconds:.1f} s)",
        f"at least {target}",
        ratio >= target,
    )


def _adaptor_row(shot):
    alone, seconds = shot.alone(), shot.in_adaptor()
    return Row(
        f"{shot.frame_count} of those frames in AWS's `blender-openjd daemon`, with no farm",
        f"{seconds:.1f} s, {alone.seconds / seconds:.2f} of the speed of `blender -a`",
        "",
        None,
    )


class _Render:
    """What `blender -a` wrote, and how long it took."""

    def __init__(self, folder, seconds):
        self.seconds, self.pictures = seconds, _pictures(folder)
        times = sorted(path.stat().st_mtime for path in folder.iterdir())
        self.frame_s = statistics.median(later - earlier for earlier, later in pairwise(times))
        self.load_s = seconds - self.frame_s * len(times)


class _Shot:
    def __init__(self, root, samples, frame_count, kind="light"):
        self.frame_count = frame_count
        self._root, self._scene = root, root / f"{kind}-{samples}.blend"
        script = Path(__file__).with_name("blender_scene.py")
        if not self._scene.exists():
            options = ["--factory-startup", "--python-exit-code", "1", "--python", script]
            _run("blender", "-b", *options, "--", self._scene, samples, kind)
            os.sync()  # or the disk would be busy with it during a run

    def alone(self):
        folder = self._new_folder()
        options = ["-o", folder / "f_####", "-s", 1, "-e", self.frame_count, "-a"]
        render = _Render(folder, seconds_of(lambda: _run("blender", "-b", self._scene, *options)))
        assert len(set(render.pictures)) == self.frame_count
        return render

    def on_farm(self, farm, alone, tasks_per_worker):
        """The seconds from submitting to the job's end, with every preview stored."""
        folder, template = self._new_folder(), yaml.safe_load(read_preset("blender-batch-render"))
        query = {"param.SceneFile": str(self._scene), "param.OutputPath": f"{folder}/f_####"}
        query |= {"param.Frames": f"1-{self.frame_count}"}
        query |= {"tasks_per_worker": tasks_per_worker} if tasks_per_worker else {}
        started_s = time.perf_counter()
        job_id = farm.submit(template, **query)
        # Asking the server takes processor time from the render, so it waits for the last file.
        last, limit_s = folder / f"f_{self.frame_count:04}.png", 60 + 10 * alone.seconds
        while not last.exists() or not self._is_done(farm, job_id):
            assert time.perf_counter() - started_s < limit_s, farm.get(f"/jobs/{job_id}")
            time.sleep(0.02)
        seconds = time.perf_counter() - started_s
        assert farm.wait_for_job(job_id)["warnings"] == []
        check_recorded(farm, job_id, self.frame_count)
        assert farm.get(f"/jobs/{job_id}/outputs", limit=1)["total"] == self.frame_count
        assert _pictures(folder) == alone.pictures, "the farm's pixels are not Blender's own"
        return seconds

    def _is_done(self, farm, job_id):
        has_ended = farm.get(f"/jobs/{job_id}")["status"] in TERMINAL
        previews = has_ended and farm.get(f"/jobs/{job_id}/previews", limit=1)["total"]
        return previews == self.frame_count

    def in_adaptor(self):
        """As its own job template calls it: start, one command for each frame, and stop."""
        folder = self._new_folder()
        scene = {"scene_file": str(self._scene), "render_engine": "cycles", "gpu_device": "NONE"}
        scene |= {"render_scene": "Scene", "view_layer": "ViewLayer", "output_dir": str(folder)}
        scene |= {"output_file_name": "f_####", "output_format": "PNG"}
        frames = [{"frame": 1 + it, "camera": "Camera"} for it in range(self.frame_count)]
        calls = [["start", "--init-data", json.dumps(scene)]]
        calls += [*(["run", "--run-data", json.dumps(it)] for it in frames), ["stop"]]
        connection = ["--connection-file", f"{folder}.json"]
        script = " && ".join(
            shlex.join([str(_ADAPTOR), "daemon", *it, *connection]) for it in calls
        )
        seconds = seconds_of(lambda: _run(*_OFFLINE, "sh", "-c", script, env=_NO_TELEMETRY))
        assert len(set(_pictures(folder))) == self.frame_count
        return seconds

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=self._root))


def _run(*command, env=None):
    """Its output goes to a file, which costs the program least."""
    with tempfile.TemporaryFile("w+") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        result = subprocess.run([*map(str, command)], env=os.environ | (env or {}), **streams)
        log.seek(0)
        assert result.returncode == 0, log.read()[-4000:]


def _pictures(folder):
    return [Image.open(path).tobytes() for path in sorted(folder.iterdir())]


if __name__ == "__main__":
    for row in measure(int(sys.argv[1]), run_count=1):
        print(row, flush=True)
