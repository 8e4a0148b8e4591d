import pytest

from tests.support.wine import Wine


@pytest.fixture
def wine(tmp_path_factory):
    """A new Windows machine, with an empty drive C: and nothing installed in its registry."""
    with Wine(tmp_path_factory.mktemp("wine")) as machine:
        yield machine


@pytest.fixture
def wine_farm(farm, wine):
    """A farm with a Linux server and one worker under Wine, named `windows`."""
    wine.start_worker(farm)
    return farm
