"""An artist's folder, and jobs whose files travel with them."""

import json
import random

from sqi.files.packs import PackWriter, hash_of
from tests.support.farm import job_template, python_step

PRELUDE = """
import os, pathlib, shutil, time
source, out = pathlib.Path(r'{{Param.In}}'), pathlib.Path(r'{{Param.Out}}')
"""
COPY = "shutil.copytree(source, out, dirs_exist_ok=True)"


def path_parameter(name, flow, kind="DIRECTORY"):
    return {"name": name, "type": "PATH", "objectType": kind, "dataFlow": flow}


IN_AND_OUT = [path_parameter("In", "IN"), path_parameter("Out", "OUT")]


def file_step(code, name="Work", **more):
    """Its code has the folders `source` and `out`."""
    return python_step(PRELUDE + code, name, **more)


def noise(size_bytes, seed=0):
    return random.Random(seed).randbytes(size_bytes)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def read_files(folder):
    paths = (it for it in folder.rglob("*") if it.is_file())
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in paths}


def size_on_disk(folder):
    return sum(it.stat().st_size for it in folder.rglob("*") if it.is_file())


class Desk:
    def __init__(self, farm, files=None, name="desk"):
        self.farm = farm
        self.source, self.out = farm.root / name / "in", farm.root / name / "out"
        self.source.mkdir(parents=True)
        write_files(self.source, files or {})

    def arguments(self, *steps):
        """Each step is a step, or the code of one."""
        steps = [file_step(it) if isinstance(it, str) else it for it in steps or [COPY]]
        template = job_template(*steps, parameterDefinitions=IN_AND_OUT)
        file = self.farm.write_template(template, f"{self.source.parent.name}.json")
        return ["submit", file, "--upload", f"-pIn={self.source}", f"-pOut={self.out}"]

    def submit(self, *steps, flags=(), **more):
        result = self.farm.sqi(*self.arguments(*steps), "--json", *flags, **more)
        self.stderr = result.stderr
        return json.loads(result.stdout) if result.stdout else None

    def render(self, *steps, flags=(), **more):
        return self.submit(*steps, flags=["--wait", "--max-attempts=1", *flags], **more)


def put_content(api, content):
    """Sends one chunk as any client would, and returns it as a manifest names it."""
    pack = PackWriter()
    pack.add(hash_of(content), content)
    missing = api.post("/file-store/missing", json={"hashes": []}).json()
    api.put(missing["put_path"], content=b"".join(pack.pieces)).raise_for_status()
    return [hash_of(content), len(content)]
