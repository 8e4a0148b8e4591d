"""An artist's disk with the scene of `scattered_scene.py`, and what Blender renders of it there."""

import shutil
import subprocess
from pathlib import Path

from PIL import Image

from tests.support.blender_scenes import read_images
from tests.support.farm import TIMEOUT_S

SCRIPT = Path(__file__).with_name("scattered_scene.py")
# From left to right in the picture.
PICTURES = [
    "stock/prop.png",
    "sets/maps/set.png",
    "film/shots/near.png",
    "film/mäps and more/up.png",
    "stock/wood@2x.png",
    "film/plates/s.{frame:04d}.png",
    "stock/skin.1001.png",
    "stock/skin.1002.png",
]
OUTPUTS = ("film/renders", "passes")


def run_blender(blender, *arguments):
    command = [blender, "-b", "--factory-startup", "--python-exit-code", "1", *map(str, arguments)]
    subprocess.run(command, check=True, timeout=2 * TIMEOUT_S)


def colours(frame):
    return [(0, 255, 30 * place) if place != 5 else (60 * frame, 0, 0) for place in range(8)]


class Scattered:
    def __init__(self, blender, root):
        self.blender, self.root = blender, root
        self.scene = root / "film/shots/shot.blend"
        (root / "props").mkdir(parents=True)
        for frame in range(1, 5):
            for name, colour in zip(PICTURES, colours(frame), strict=True):
                (path := root / name.format(frame=frame)).parent.mkdir(parents=True, exist_ok=True)
                Image.new("RGB", (4, 4), colour).save(path)
        run_blender(blender, "--python", SCRIPT, "--", root)
        run_blender(blender, self.scene, "-a")
        first = read_images(root / OUTPUTS[0])["f_0001.png"]
        seen = [first.getpixel((8 * place + 4, 4))[:3] for place in range(8)]
        assert seen == colours(1), f"the local render does not show every picture: {seen}"
        self.local_render = self.take_frames()
        assert len(self.local_render) == 6

    def take_frames(self, root=None):
        """The pixels of each output, which is then removed."""
        frames = {}
        for name in OUTPUTS:
            folder = (root or self.root) / name
            images = read_images(folder) if folder.exists() else {}
            frames |= {f"{name}/{file}": it.tobytes() for file, it in images.items()}
            shutil.rmtree(folder, ignore_errors=True)
        return frames

    def move_to_windows(self, places):
        """`places` has the Windows path of each folder, from the deepest to "", which is all."""
        arguments = [f"{folder}={path}" for folder, path in places.items()]
        run_blender(self.blender, "--python", SCRIPT, "--", self.root, *arguments)
