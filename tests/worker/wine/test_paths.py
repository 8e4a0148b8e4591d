"""One job, whose Linux and Windows workers know one folder by different names."""

import pytest

from tests.support.farm import job_template
from tests.support.locations import OUT, add_location
from tests.support.wine import portable_step, windows_path

pytestmark = [pytest.mark.own_server, pytest.mark.slow]

WRITE = """
import os, sys
path = os.path.join(r'{{Param.Out}}', sys.platform + '-{{Task.Param.Frame}}')
open(path, 'w').write(path)
"""


def test_both_systems_write_into_one_folder(wine_farm, tmp_path_factory):
    farm, root = wine_farm, tmp_path_factory.mktemp("proj")
    (out := root / "out").mkdir()
    farm.start_worker("linux")
    add_location(farm, windows=windows_path(root), linux=str(root), macos="/Volumes/proj")
    steps = [
        portable_step(WRITE, family, frames="1-2", attributes={"attr.worker.os.family": [family]})
        for family in ("linux", "windows")
    ]
    file = farm.write_template(job_template(*steps, parameterDefinitions=OUT))
    farm.wait_for_job(farm.sqi("submit", file, "-p", "Out=/Volumes/proj/out").stdout.strip())
    assert {path.name: path.read_text() for path in out.iterdir()} == {
        **{name: str(out / name) for name in ("linux-1", "linux-2")},
        **{name: windows_path(out / name) for name in ("win32-1", "win32-2")},
    }

    unmapped = farm.sqi("submit", file, "-p", "Out=/elsewhere").stderr
    assert "POSIX path /elsewhere, which no storage location maps for worker windows" in unmapped
    assert "worker linux" not in unmapped
