import pytest

from tests.capabilities.images import Image


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path / "image")
