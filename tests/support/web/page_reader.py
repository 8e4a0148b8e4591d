"""Reading parts of pages and sending their forms as the script does, without a browser."""

import html
import re
from html.parser import HTMLParser

from tests.support.web.web_users import web_client


class _Part(HTMLParser):
    """The markup inside the element with one id."""

    def __init__(self, element_id):
        super().__init__(convert_charrefs=False)
        self._id, self._tag, self._depth = element_id, None, 0
        self.start = self.end = None

    def handle_starttag(self, tag, attrs):
        if self.start is None and ("id", self._id) in attrs:
            self._tag, self.start = tag, self.getpos()
        self._depth += tag == self._tag

    def handle_endtag(self, tag):
        self._depth -= tag == self._tag
        if self.start and not self.end and not self._depth:
            self.end = self.getpos()


def part_of(response, element_id):
    """The markup of one element, or nothing if the page lacks it."""
    page, parser = response.text.replace("\n", " "), _Part(element_id)
    parser.feed(page)
    return page[parser.start[1] : parser.end[1]] if parser.start else ""


def words_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def reasons_by_button(markup):
    """Why each button is of no use; empty for those that are."""
    return {
        label: html.unescape("".join(re.findall(r'title="([^"]*)"', attributes)))
        for attributes, label in re.findall(r"<button([^>]*)>([^<]*)", markup)
    }


class PageReader:
    def __init__(self, farm, token=None):
        self.client = web_client(farm, token or farm.admin_token)

    def close(self):
        self.client.close()

    def part(self, path, element_id):
        response = self.client.get(path)
        assert response.status_code == 200, response.text
        return part_of(response, element_id)

    def words(self, path, element_id="main"):
        return words_of(self.part(path, element_id))

    def question(self, path, **fields):
        return words_of(part_of(self._post(path, fields, "no"), "question"))

    def answer(self, path, **fields):
        """The tone and the words of the notice."""
        notice = part_of(self._post(path, fields, "yes"), "notice")
        _mark, words = words_of(notice).split(" ", 1)
        return re.search(r'class="notice (\w+)', notice)[1], words

    def errors(self, path, **fields):
        found = re.findall(
            r'data-field="([\w.]+)">.*?<span>(.*?)</span>', self._post(path, fields, "no").text
        )
        return {name: words_of(advice) for name, advice in found}

    def _post(self, path, fields, confirmed):
        return self.client.post(path, data=fields | {"confirmed": confirmed})


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._select = {}, None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "select":
            self._select = attrs["name"]
        elif tag == "option" and "selected" in attrs:
            self.values[self._select] = attrs["value"]
        elif tag == "input" and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.values[attrs["name"]] = attrs.get("value", "")


def fields_of(markup):
    """What a browser would send for these inputs and lists, were they left alone."""
    parser = _Fields()
    parser.feed(markup)
    return parser.values
