import pytest

from sqi.model.history import spell_change

FOLDER = "/mnt/" + "long/" * 40


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("priority", 0, 80, "0 -> 80"),
        ("hold", False, True, "no -> yes"),
        ("only", (), ("a*", "b"), "unset -> a*, b"),
        ("Scene", f"{FOLDER}v1", f"{FOLDER}v2", f"…{FOLDER[-29:]}v1 -> …{FOLDER[-29:]}v2"),
        ("Note", "a", "b" * 10**6, f"a -> {'b' * 119}…"),
        ("Out", None, "s3://key:hush@bucket/a", "unset -> s3://***@bucket/a"),
        ("ShotgridApiKey", "hush", "hush more", "a new value"),
    ],
    ids=lambda it: str(it)[:12],
)
def test_a_change_is_told_briefly_and_without_secrets(name, old, new, told):
    assert spell_change(name, old, new) == f"{name}: {told}"
