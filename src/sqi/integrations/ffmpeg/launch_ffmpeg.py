"""Encodes numbered images with ffmpeg. launch.py calls `render`."""

import os
import re
import shutil
import tempfile
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

FRAME_MARK = re.compile(r"#+(?=[^#/\\]*$)")
FRAMES_ENCODED = re.compile(rb"frame=(\d+)\s*$")
EXR_PICTURE_LAYER = re.compile(rb"([^\0]+\.(?:Combined|Image))\.R\0")
EXR_HEADER_BYTES = 2**16
# Players need even sizes, and take a movie without colour tags for either of two standards.
VIDEO_OPTIONS = (
    *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709", "-pix_fmt", "yuv420p"),
    *("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "iec61966-2-1"),
    *("-crf", "18", "-q:v", "2"),  # each encoder takes the one that it knows
)


def render(task: "Task") -> None:
    images = find_images(task)
    movie = os.path.abspath(task.values["MovieFile"])
    folder, name = os.path.split(movie)
    extension = os.path.splitext(name)[1].lower()
    if not extension or os.path.isdir(movie):
        task.fail(f"MovieFile is {movie}. End it with a file name such as shot.mp4.")
    # An earlier movie stays whole until this one is.
    partial = os.path.join(folder, f".sqi-encoding-{os.urandom(4).hex()}{extension}")
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.curdir) as links:
            encode(task, images, links, partial)
        os.replace(partial, movie)
    except OSError as error:
        task.fail(f"cannot write the movie {movie}: {error.strerror}.")
    finally:
        if os.path.exists(partial):
            os.remove(partial)
    task.report_output(movie)


def find_images(task: "Task") -> "list[str]":
    pattern = os.path.abspath(task.values["Images"])
    mark = FRAME_MARK.search(pattern)
    if mark is None:
        task.fail(f"Images is {pattern}. Put #### where the frame's number stands in the name.")
    before, after = pattern[: mark.start()], pattern[mark.end() :]
    # Blender pads the digits, so a minus sign comes on top of them.
    images = [
        before + "-" * (frame < 0) + str(abs(frame)).zfill(len(mark[0])) + after
        for frame in task.frames
    ]
    if task.skipped_frames:
        images = hold_over_skipped(task, images)
    missing = [path for path in images if not os.path.isfile(path)]
    if missing:
        task.fail(
            f"{len(missing)} of {len(images)} images cannot be found, first {missing[0]}. "
            "Render them, or leave them out of Frames."
        )
    return images


def hold_over_skipped(task: "Task", images: "list[str]") -> "list[str]":
    """The image before a skipped frame stands in for it, so that the movie keeps its timing."""
    skipped = set(task.skipped_frames)
    # One that was stopped may have left half a file.
    rendered = [None if frame in skipped else images[at] for at, frame in enumerate(task.frames)]
    shown = next(filter(None, rendered), None)
    if shown is None:
        task.fail("every frame was skipped, so there is nothing to encode. Requeue some.")
    held = []
    for image in rendered:
        shown = image or shown
        held.append(shown)
    task.warn(
        "held-frames",
        f"the movie shows a neighbouring image in place of {len(skipped)} of its {len(images)} "
        f"frames, which were skipped, first frame {min(skipped)}.",
    )
    return held


def encode(task: "Task", images: "list[str]", links: str, movie: str) -> None:
    # ffmpeg stops at a gap in the numbers, and reads a percent sign in a name as a pattern.
    extension = os.path.splitext(images[0])[1].lower()
    for number, image in enumerate(images):
        link = os.path.join(links, f"{number}{extension}")
        try:
            os.symlink(image, link)
        except OSError:  # Windows lets few users make links
            shutil.copyfile(image, link)
    command = [task.find_program("ffmpeg", ["ffmpeg"]), "-nostdin", "-loglevel", "error"]
    command += ["-xerror", "-progress", "pipe:1", "-framerate", exact_rate(task)]
    threads = ["-threads", task.thread_count] if task.thread_count else []
    command += ["-filter_threads", task.thread_count] if task.thread_count else []
    command += threads  # for the decoder, and below for the encoder
    command += exr_options(images[0]) if extension == ".exr" else []
    command += ["-i", os.path.join(os.path.basename(links), "%d" + extension)]
    command += [] if movie.endswith(".gif") else VIDEO_OPTIONS
    cause = task.try_run([*command, *threads, movie], parse_line)
    if cause or task.frames_done != len(images):
        task.fail(
            f"ffmpeg encoded {task.frames_done} of {len(images)} images. "
            + (cause or "One of them is damaged; render it again.")
        )


def exact_rate(task: "Task") -> str:
    """23.976 and 29.97 are short for fractions of 1001, and editors mind the difference."""
    rate = float(task.values["FrameRate"])
    whole = round(rate * 1.001)
    if abs(rate - whole / 1.001) < 0.001 < abs(rate - whole):
        return f"{whole * 1000}/1001"
    return str(Fraction(rate).limit_denominator(1000))


def exr_options(path: str) -> "list[str]":
    """EXR holds linear light, which would look dark, and may hold several pictures."""
    with open(path, "rb") as file:
        layers = EXR_PICTURE_LAYER.findall(file.read(EXR_HEADER_BYTES))
    layers.sort(key=lambda layer: not layer.startswith(b"Composite."))
    return ["-apply_trc", "iec61966_2_1", *(["-layer", os.fsdecode(layers[0])] if layers else [])]


def parse_line(task: "Task", line: bytes) -> bool:
    encoded = FRAMES_ENCODED.match(line)
    if encoded:
        task.frames_done = int(encoded[1])
        task.report_progress()
    return bool(encoded)
