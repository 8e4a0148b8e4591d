"""A pytest plugin that repeats every test with the fixture `blender` on Blender 4.5 and 5.0."""

import os

import pytest

from tests.support.programs import PROJECT_DIR, missing, require_program

NEWER_VERSIONS = ("4.5", "5.0")


def newer_blender(version):
    folder = PROJECT_DIR / "build" / "blenders" / version
    if not (folder / "ready").exists():
        missing(f"Blender {version} is not installed; `make test-slow` installs it")
    return str(folder / "blender")


@pytest.fixture(
    scope="module",
    params=["installed", *(pytest.param(it, marks=pytest.mark.slow) for it in NEWER_VERSIONS)],
)
def blender(request):
    """The program. It also stands first on the PATH, for the workers that start after this."""
    if request.param == "installed":
        yield require_program("blender")
        return
    program = newer_blender(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.path.dirname(program), prepend=os.pathsep)
        yield program
