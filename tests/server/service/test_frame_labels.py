import pytest

from sqi.server.service.results.frames import shortened

FOLDER = "/mnt/projects/moth/sequences/forest/shots"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["character_beauty", "character_beauty_v2"], ["character_beauty", "character_beauty_v2"]),
        ([f"{FOLDER}/010", f"{FOLDER}/020"], ["…/shots/010", "…/shots/020"]),
        (
            [f"{FOLDER}/1{FOLDER}", f"{FOLDER}/2{FOLDER}"],
            ["…t/shots/1/mnt/pro…", "…t/shots/2/mnt/pro…"],
        ),
        ([FOLDER], ["/mnt/projects/mo…ces/forest/shots"]),
    ],
)
def test_long_values_keep_the_part_in_which_they_differ(values, expected):
    assert shortened(values) == expected
