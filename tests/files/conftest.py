import os

import pytest

from tests.support.seaweedfs import SeaweedFS
from tests.support.store_rig import ON_S3, StoreRig


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with SeaweedFS(tmp_path_factory.mktemp("seaweedfs")) as store:
        yield store


@pytest.fixture(params=["folder", ON_S3])
def rig(request, idle_farm, monkeypatch):
    """With nothing started yet."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    store = request.getfixturevalue("seaweedfs") if request.param == "s3" else None
    with StoreRig(idle_farm, store) as rig:
        yield rig
