import pytest

from sqi.protocol.api import Preview
from sqi.server.web.pages.flip_book import sequences_of

CASES = {
    "unpadded": ("f_10.png f_11.png f_9.png", {"f_#.png": "f_9.png f_10.png f_11.png"}),
    "negative": ("f_-01.png f_-02.png f_00.png", {"f_#.png": "f_-02.png f_-01.png f_00.png"}),
    "hyphen": ("f-2.png f-1.png", {"f-#.png": "f-1.png f-2.png"}),
    "version last": ("f.2.v3.png f.1.v3.png", {"f.#.v3.png": "f.1.v3.png f.2.v3.png"}),
    "folders": ("2/f.02.png 1/f.01.png", {"#/f.#.png": "1/f.01.png 2/f.02.png"}),
    "views": (
        "1_L.png 1_R.png 2_L.png 2_R.png",
        {"#_L.png": "1_L.png 2_L.png", "#_R.png": "1_R.png 2_R.png"},
    ),
    "numbered cameras": (
        "c1.1.png c2.1.png c1.2.png c2.2.png",
        {"c1.#.png": "c1.1.png c1.2.png", "c2.#.png": "c2.1.png c2.2.png"},
    ),
    "one name": ("a.png a.png", {"a.png": "a.png a.png"}),
    "strays": (
        "z.png 1.png a7.png 2.png",
        {"#.png": "1.png 2.png", "Other pictures": "z.png a7.png"},
    ),
    "none": ("", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_previews_fall_into_sequences_in_frame_order(case):
    names, expected = CASES[case]
    previews = [Preview(id=str(n), task_id="", name=it) for n, it in enumerate(names.split())]
    found = {it.name: " ".join(p.name for p in it.pictures) for it in sequences_of(previews)}
    assert found == expected
