"""Renders a small animation on a temporary farm. This is what `make demo` runs.

It belongs to the checkout, and uses modules that may change. Scripts of your own should keep to
sqi.client.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import click

from sqi.capabilities.real_host import RealHost
from sqi.capabilities.snapshot import builtin_detectors
from sqi.capabilities.software import run_detector
from sqi.cli.common.entry import run_command
from sqi.cli.common.terminal import note, warn
from sqi.cli.user.following import report_result, wait_showing_progress
from sqi.cli.user.temporary_farm import temporary_farm
from sqi.client import JobStatus, SqiError, Template, template_from_scene

DEMO_DIR = Path(__file__).resolve().parent


def find_blender():
    """The program that a worker's own detector finds, which need not be on the PATH."""
    (detector,) = (each for each in builtin_detectors() if each.tag == "blender")
    locations = [found.location for found in run_detector(RealHost(), detector, "demo").installs]
    return next((Path(location) for location in locations if os.path.isfile(location)), None)


def make_scene(blender, scene_file):
    """Whether Blender built the scene."""
    scene_file.unlink(missing_ok=True)  # or Blender would keep a backup of it
    options = ["-b", "--factory-startup", "--python-exit-code", "1"]
    command = [blender, *options, "--python", DEMO_DIR / "make_scene.py", "--", scene_file]
    try:
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        warn(f"cannot start {blender}: {error.strerror}")
        return False
    if result.returncode or not scene_file.exists():
        warn(f"{blender} could not build the scene. It said:")
        for line in result.stdout.decode(errors="replace").splitlines()[-10:]:
            note(f"  {line}")
        return False
    return True


def choose_job(output_dir, frames, chunk_size=6):
    """A function that submits the job to a client, and the folder of the program that it runs."""
    blender, scene_file = find_blender(), output_dir / "ring.blend"
    has_scene = blender and make_scene(blender, scene_file)
    if has_scene:
        note(f"Rendering with Blender, detected at {blender}.")
    else:
        note("Rendering with the example renderer, since no working Blender was detected.")

    def submit(client, **options):
        if has_scene:
            values = {"Frames": frames, "ChunkSize": chunk_size}
            return client.submit(template_from_scene(client, scene_file, values), **options)
        values = {"Frames": frames, "OutputDir": output_dir / "frames"}
        return client.submit(Template.from_file(DEMO_DIR / "ring-job.yaml"), values, **options)

    return submit, blender.parent if has_scene else DEMO_DIR


def render(submit, program_dir):
    # The user's own farm settings must not reach this farm.
    for name in [name for name in os.environ if name.startswith("SQI_")]:
        del os.environ[name]
    os.chdir(DEMO_DIR)  # where the worker finds config/sqi-worker.yaml, with its custom detector
    path = os.pathsep.join([*os.get_exec_path(), str(program_dir)])
    note("Starting a server and a worker.")
    with temporary_farm({"PATH": path}) as client:
        for worker in client.workers():
            tags = ", ".join(f"{key}={value}" for key, value in sorted(worker.tags.items()))
            note(f"Worker {worker.name} has {worker.cpu_count} CPUs, and detected {tags}.")
        job = wait_showing_progress(client, submit(client, max_attempts=1))
    report_result(job)
    if job.status is not JobStatus.COMPLETED:
        raise SqiError("the demo's job did not complete.")


@click.command()
@click.argument("output_dir", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--frames", "frame_count", type=click.IntRange(1), default=24, show_default=True)
def demo(output_dir, frame_count):
    """Render a small animation into OUTPUT_DIR, on a temporary farm of this machine."""
    frames_dir = output_dir / "frames"
    try:
        frames_dir.mkdir(parents=True, exist_ok=True)
        for earlier in frames_dir.glob("frame_*.png"):
            earlier.unlink()
    except OSError as error:
        raise SqiError(f"cannot write to {frames_dir}: {error.strerror}") from error

    render(*choose_job(output_dir, f"1-{frame_count}"))

    frames = sorted(f"frames/{frame.name}" for frame in frames_dir.glob("frame_*.png"))
    player = (DEMO_DIR / "player.html").read_text(encoding="utf-8")
    page = output_dir / "index.html"
    page.write_text(player.replace("FRAME_FILES", json.dumps(frames)), encoding="utf-8")
    click.echo(f"{len(frames)} frames are in {frames_dir}\nTo play them, open {page.as_uri()}")


if __name__ == "__main__":
    run_command(demo, Path(sys.argv[0]).name)
