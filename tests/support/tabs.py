"""A browser tab that notes what must never happen in it, and jobs for it to show."""

from playwright.sync_api import expect

from tests.support.farm import job_template, python_step

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Tab:
    def __init__(self, page, farm_url):
        self.page = page
        self.expected_errors = []  # parts of the console errors that a test causes on purpose
        self.load_count = 0
        self._farm_url = farm_url
        self._faults = []
        self._requests = []
        page.on("console", lambda it: it.type == "error" and self._faults.append(it.text))
        page.on("pageerror", lambda error: self._faults.append(str(error)))
        page.on("request", lambda request: self._requests.append(request.url))
        page.on("domcontentloaded", self._count_load)
        page.on("dialog", self._confirm)

    def _count_load(self, _page):
        self.load_count += 1

    def _confirm(self, dialog):
        if dialog.type != "confirm":
            self._faults.append(f"a script opened a dialog: {dialog.message}")
        dialog.accept()

    def faults(self):
        errors = [it for it in self._faults if not any(map(it.count, self.expected_errors))]
        return errors + [url for url in self._requests if not url.startswith(f"{self._farm_url}/")]

    def press(self, name, within=None, *, answer):
        """Press a button, and read and close the notice that answers it."""
        (within or self.page).get_by_role("button", name=name, exact=True).click()
        toast = self.page.locator("#toast")
        expect(toast).to_contain_text(answer)
        toast.get_by_role("button", name="Close").click()


def submit_waiting(farm, name, *, frames="1-3", **query):
    """A job that no worker fits."""
    step = python_step("pass", frames=frames, attributes={"attr.worker.tag.absent": ["true"]})
    return farm.submit(job_template(step, name=name), **query)
