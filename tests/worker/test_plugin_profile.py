import msgspec

from sqi.model.installs import choose_installs
from sqi.model.profile import WorkerProfile
from sqi.worker.config import load_worker_config
from sqi.worker.profile import profile_from_scan, scan_worker
from tests.support.builders import needs


def test_profile_carries_each_plugin_with_its_install_and_evidence(image):
    image.install(*(f"/usr/autodesk/maya{year}/bin/maya" for year in (2024, 2025)))
    image.write({"/usr/autodesk/modules/maya/2024/mtoa\udcff.mod": "+ mtoa 5.4.2 ."})
    config = load_worker_config(None, {})
    sent = msgspec.json.encode(profile_from_scan(config, scan_worker(config, image.host())))
    profile = msgspec.json.decode(sent, type=WorkerProfile)
    assert profile.tags["maya-mtoa-5.4"].evidence.startswith("/usr/autodesk/modules/maya/2024/mtoa")
    assert choose_installs(needs("maya", "maya-mtoa"), profile)["maya"].version == "2024"
