"""The project works once installed, away from its checkout. Nothing here needs the network."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sqi.extras import EXTRAS
from sqi.integrations.presets import preset_names
from tests.support import farm as farm_module
from tests.support.programs import PROJECT_DIR, require_program


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built_wheel(tmp_path):
    # `build` makes the wheel from a source archive, so this checks the archive too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=PROJECT_DIR)
    (wheel,) = tmp_path.glob("*.whl")
    return wheel


def git_url(tmp_path):
    """A repository of the files as they are now, less those that git ignores."""
    git = require_program("git")
    repository = tmp_path / "repository"
    shutil.copytree(PROJECT_DIR / "src", repository / "src")
    for file in filter(Path.is_file, PROJECT_DIR.iterdir()):
        if file.name != ".git":
            shutil.copy(file, repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        run(git, *arguments, cwd=repository)
    return f"git+{repository.as_uri()}"


def install(source, folder):
    """Install into a new environment that borrows this one's libraries, but not its project."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(python, "-m", "pip", "install", *options, source, cwd=folder)
    location = run(python, "-c", "import sqi; print(sqi.__file__)", cwd=folder)
    assert Path(location.strip()).parent == site / "sqi"
    return site / "sqi"


def files_under(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts and path.name[0] != "."}


@pytest.mark.slow
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_install_has_its_detectors_presets_migrations_and_pages(
    source, idle_farm, tmp_path, monkeypatch
):
    package = install(source(tmp_path), tmp_path / "venv")
    assert files_under(package) == files_under(PROJECT_DIR / "src" / "sqi")

    programs = tmp_path / "venv" / "bin"
    monkeypatch.setattr(farm_module, "command_path", lambda name: str(programs / name))
    (programs / "hython").touch(0o755)
    env = {**os.environ, "PATH": str(programs)}
    found = run(programs / "sqi-worker", "capabilities", "--json", cwd=tmp_path, env=env)
    assert json.loads(found)["tags"]["houdini"]["source"] == "builtin:houdini"

    idle_farm.start_server()
    listing = idle_farm.sqi("presets").stdout
    assert all(name in listing for name in preset_names())
    idle_farm.sqi("submit", "--preset", "nuke-script-render", "-p", "SceneFile=a", "-p", "Frames=1")
    assert idle_farm.get("/jobs")["total"] == 1

    page = idle_farm.api.get(f"{idle_farm.url}/jobs")
    assert page.status_code == 200
    files = re.findall(r'"(/static/[^"]+)"', page.text)
    assert {Path(file.partition("?")[0]).suffix for file in files} >= {".css", ".js"}
    assert {idle_farm.api.get(idle_farm.url + file).status_code for file in files} == {200}


@pytest.mark.parametrize(
    ("system", "machine"),
    [("linux", "x86_64"), ("win32", "AMD64"), ("darwin", "arm64"), ("darwin", "x86_64")],
)
def test_every_dependency_is_pinned_to_a_version_that_fits_and_without_a_url(system, machine):
    def applies(it):
        return not it.marker or it.marker.evaluate(
            {"sys_platform": system, "platform_machine": machine}
        )

    lines = (PROJECT_DIR / "requirements-dev.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert all(pin.url is None and str(pin.specifier).startswith("==") for pin in pins)
    versions = {canonicalize_name(it.name): str(it.specifier)[2:] for it in filter(applies, pins)}

    project = tomllib.loads((PROJECT_DIR / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for need in filter(applies, map(Requirement, group)):
            version = versions.get(canonicalize_name(need.name))
            assert version, f"{need} has no pin: run `make pins`"
            assert version in need.specifier, f"{need} is pinned to {version}: run `make pins`"


def test_messages_name_the_libraries_that_each_extra_installs():
    project = tomllib.loads((PROJECT_DIR / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert {name: tuple(extras[name]) for name in extras.keys() - {"dev"}} == EXTRAS
