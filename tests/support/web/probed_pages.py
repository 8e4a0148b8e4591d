"""A page whose controls a test finds and fills in without knowing them beforehand."""

import itertools
from pathlib import Path
from types import SimpleNamespace

from tests.support.web.tabs import fill_number

_PROBE = Path(__file__).with_name("page_probe.js").read_text(encoding="utf-8")
_GOOD_TEXT_BY_NAME = {
    "since": "36h",
    "until": "2999-01-01",
    "frames": "5",
    "param.Frames": "1-2",
    "q": "shot",
    "tasks_per_worker": "2",
    "owner": "admin",
}
_GOOD_TEXT_BY_NAME |= {"add_frames": "41", "only": "shot-*", "subject": "shot", "actor": "admin"}
_GOOD_TEXT_BY_NAME["exclude"] = "shot-node"  # the page asks about an unknown name
_numbers = itertools.count()


class ProbedPage:
    def __init__(self, page, path):
        self.page, self.path = page, path
        assert page.goto(path).ok
        self.page.evaluate(f"({_PROBE})()")
        self.page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")

    def controls(self):
        return [SimpleNamespace(**it) for it in self.page.evaluate("probe.controls()")]

    def buttons(self):
        return [it for it in self.controls() if it.type in ("submit", "button")]

    def fields(self):
        return [it for it in self.controls() if it.type not in ("submit", "button")]

    def element(self, control):
        return self.page.evaluate_handle("kind => probe.find(kind)", control.kind).as_element()

    def fill_well(self, field):
        """Give a field a value that is valid, and not the one that it has."""
        element, number = self.element(field), next(_numbers)
        element.evaluate("it => probe.filled.push(it)")
        if field.type == "checkbox":
            element.set_checked(element.get_attribute("checked") is None)
        elif field.type == "select-one":
            element.select_option(
                index=element.evaluate(
                    "it => it.length - 1 - (it.lastElementChild.selected ? 1 : 0)"
                )
            )
        elif field.type == "range":
            element.fill(element.get_attribute("max"))
        elif field.type == "number":
            fill_number(element, 8 if element.input_value() == "7" else 7)
        elif element.get_attribute("inputmode") == "numeric":
            element.fill("8" if element.input_value() == "7" else "7")
        elif field.name.endswith("_seconds"):
            element.fill("8h" if element.input_value() == "7h" else "7h")
        elif field.name.startswith("depends_on"):
            element.fill(self.page.request.get("/jobs?q=plates").text().split('id="job-')[1][:8])
        elif field.name == "schedule":  # either way at any time
            element.fill("0-24" if element.input_value() == "Mon-Sun" else "Mon-Sun")
        elif field.name == "url":  # its owner has no jobs, so nothing is sent
            element.fill(f"json://127.0.0.1:1/{number}")
        else:
            element.fill(_GOOD_TEXT_BY_NAME.get(field.name, f"typed{number}"))

    def fill_form_of(self, control):
        for field in self.fields():
            if field.kind in control.fields:
                self.fill_well(field)

    def settle(self):
        """Wait until the page has used every answer that it has asked for."""
        self.page.evaluate("probe.settle()")

    def refresh(self):
        self.page.evaluate("probe.refresh()")

    def take_notices(self):
        """The tone and text of each notice since the last call. It closes them."""
        closers = self.page.locator("#toast .notice > button, .notice.secret > button")
        closers.evaluate_all("buttons => buttons.forEach(it => it.click())")
        return self.page.evaluate("probe.notices.splice(0)")

    def pass_time(self, seconds):
        self.page.evaluate("ms => { probe.nowMs += ms }", seconds * 1000)

    def posts(self):
        """For each form sent since the last call: "yes" if the user had confirmed it, or "no"."""
        return self.page.evaluate("probe.posts.splice(0)")
