import pytest

from sqi.server.service.results.log_search import MOST_MATCHES, search_file, split_at_hits
from sqi.server.service.results.log_views import BLOCK_BYTES


@pytest.fixture
def log(tmp_path):
    return tmp_path / "attempt.log"


def lines(log, words):
    return [match.line for match in search_file(log, words)]


def test_words_are_found_across_colour_codes_and_in_any_case(log):
    log.write_text("\x1b[31mÉchec:\x1b[0m no texture\nfine\n", encoding="utf-8")
    assert lines(log, "échec: NO") == ["Échec: no texture"]
    assert lines(log, "[31m") == []


def test_a_growing_log_is_counted_once_and_its_last_line_read_again(log):
    assert lines(log, "error") == []
    log.write_bytes(b"error 1\nerr")
    assert lines(log, "error") == ["error 1"]
    with log.open("ab", buffering=0) as file:
        file.write(b"or 2")
        assert lines(log, "error") == ["error 1", "error 2"]
        file.write(b"0\n" + b"-\n" * BLOCK_BYTES + b"error 3\n")
    assert lines(log, "error") == ["error 1", "error 20", "error 3"]


def test_a_match_opens_five_lines_before_itself(log):
    log.write_text("".join(f"line {number}.\n" for number in range(200_000)))
    for number, first in [(2, 0), (150_000, 149_995)]:
        [match] = search_file(log, f"line {number}.")
        assert log.read_bytes()[match.context_offset :].startswith(b"line %d.\n" % first)


def test_a_hit_far_into_a_coloured_line_is_near_its_offset(log):
    log.write_bytes(b"\x1b[32m#\x1b[0m" * 20_000 + b" needle " + b"#" * 1000)
    [match] = search_file(log, "needle")
    assert match.line == f"…{'#' * 149} needle {'#' * 149}…"
    assert b"needle" in log.read_bytes()[match.context_offset :][:700]


@pytest.mark.parametrize(("count", "extra"), [(MOST_MATCHES, 0), (3 * MOST_MATCHES, 1)])
def test_one_match_too_many_shows_that_the_list_is_cut(log, count, extra):
    log.write_text("hit\n" * count)
    assert len(lines(log, "hit")) == MOST_MATCHES + extra


def test_hits_are_split_out_as_plain_text():
    assert split_at_hits("A.* b a.*", "a.*") == ["", "A.*", " b ", "a.*", ""]
