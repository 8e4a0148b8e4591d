"""Every link between the pages leads somewhere, and the index lists every page."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.programs import PROJECT_DIR

INDEX = PROJECT_DIR / "docs" / "README.md"
MANUAL = sorted(INDEX.parent.rglob("*.md"))


def prose(page):
    text = page.read_text(encoding="utf-8")
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        name = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def relative_links(page):
    """Each link as written, with the file and the anchor that it names."""
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
        parts = urlsplit(link)
        if not parts.scheme:
            file = page.parent / unquote(parts.path) if parts.path else page
            yield link, file.resolve(), parts.fragment


def broken_links(page):
    return [
        link
        for link, file, anchor in relative_links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize(
    "page",
    [PROJECT_DIR / "README.md", *MANUAL],
    ids=lambda page: str(page.relative_to(PROJECT_DIR)),
)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    listed = {file for _, file, _ in relative_links(INDEX)}
    assert [page for page in MANUAL if page not in listed] == [INDEX]


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A task's `log`\n"
        "```sh\n# comment\n[in code](gone.md)\n```\n"
        "[good](#a-tasks-log) [`good`](page.md) [outside](https://farm.example/gone.md)\n"
        "[`bad`](gone.md) [bad](page.md#comment) ![bad](gone.png)\n"
    )
    assert broken_links(page) == ["gone.md", "page.md#comment", "gone.png"]
