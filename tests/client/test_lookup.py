from types import SimpleNamespace

import pytest

from sqi.client import InputError, NotFoundError
from sqi.client.lookup import pick

WORKERS = [
    SimpleNamespace(id="ab12", name="Oak"),
    SimpleNamespace(id="ab123", name="cd"),
    SimpleNamespace(id="cd45", name="twin"),
    SimpleNamespace(id="ef67", name="twin"),
]


@pytest.mark.parametrize(
    ("typed", "expected"), [("ab12", "ab12"), ("oak", "ab12"), ("cd", "ab123"), (" E", "ef67")]
)
def test_whole_id_then_name_then_start_of_id(typed, expected):
    assert pick("worker", typed, WORKERS).id == expected


@pytest.mark.parametrize(("typed", "listed"), [("ab", "ab123"), ("twin", "ef67")])
def test_ambiguity_lists_the_candidates(typed, listed):
    with pytest.raises(InputError, match=listed):
        pick("worker", typed, WORKERS)


def test_an_empty_argument_does_not_pick_the_only_candidate():
    with pytest.raises(InputError, match="empty"):
        pick("job", " ", WORKERS[:1])


def test_no_match_says_how_to_list():
    with pytest.raises(NotFoundError, match="sqi jobs"):
        pick("job", "oak", WORKERS, by_name=False)
