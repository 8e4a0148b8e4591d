"""A browser tab that notes what must never happen in it, and jobs for it to show."""

from contextlib import contextmanager
from functools import partial

from playwright.sync_api import expect

from tests.support.farm import TIMEOUT_S, job_template, python_step
from tests.support.web.browsers import is_firefox

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Tab:
    def __init__(self, page, farm_url):
        self.page = page
        self.expected_errors = []  # parts of the console errors that a test causes on purpose
        self.load_count = 0
        self._farm_url = farm_url
        self._faults = []
        self._requests = []
        self._watch(page)
        page.on("domcontentloaded", self._count_load)

    def open_another(self):
        """A second tab of the same browser, whose faults count as this one's."""
        page = self.page.context.new_page()
        self._watch(page)
        return page

    def _watch(self, page):
        page.on("console", lambda it: it.type == "error" and self._faults.append(it.text))
        page.on("pageerror", lambda error: self._faults.append(str(error)))
        page.on("request", lambda request: self._requests.append(request.url))
        page.on("dialog", self._refuse)
        if is_firefox(page):
            page.goto = partial(self._go_once_loaded, page, page.goto)

    def _go_once_loaded(self, page, goto, *arguments, **options):
        """A click does not wait for its page there, and `goto` may fail while that one loads."""
        if page.url.startswith(self._farm_url):
            page.wait_for_load_state()
        return goto(*arguments, **options)

    def _count_load(self, _page):
        self.load_count += 1

    def _refuse(self, dialog):
        self._faults.append(f"a script opened a native dialog: {dialog.message}")
        dialog.dismiss()

    def faults(self):
        errors = [it for it in self._faults if not any(map(it.count, self.expected_errors))]
        return errors + [url for url in self._requests if not url.startswith(f"{self._farm_url}/")]

    def press(self, name, within=None, *, answer, question=None):
        """Press a button, agree if the page asks, and read and close the notice that answers.

        With `question`, the page must ask, in words that contain it.
        """
        page = self.page
        asked = page.locator("dialog#question")
        notice = page.locator("#toast .notice", has_text=answer).last
        button = (within or page).get_by_role("button", name=name, exact=True)
        # Playwright would wait for a button that says why it is of no use.
        button.click(force=button.get_attribute("aria-disabled") == "true")
        if question is not None:
            expect(asked).to_contain_text(question)
        try:
            expect(asked.or_(notice).first).to_be_visible()
        except AssertionError:
            shown = page.locator(".notice, .field-error").all_inner_texts()
            raise AssertionError(f"{name} was answered with {shown}, not {answer!r}") from None
        if asked.count():
            asked.locator("button[value=yes]").click()
            expect(page.locator("#toast")).to_contain_text(answer)
        notice.get_by_role("button", name="Close").click()
        expect(page.locator("[aria-busy]")).to_have_count(0)

    def refresh(self):
        """Have the page refresh itself now, as it does when the user comes back to it."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@contextmanager
def watched_tab(browser, url, **options):
    """A tab with cookies of its own. It must end without a fault."""
    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(TIMEOUT_S * 1000)
        tab = Tab(context.new_page(), url)
        yield tab
        assert not tab.faults(), tab.faults()


def fill_number(field, number):
    """In Firefox, Playwright's `fill` adds to what a number field holds."""
    field.press("ControlOrMeta+a")
    field.type(str(number))


def submit_waiting(farm, name, *, frames="1-3", **query):
    """A job that no worker fits."""
    step = python_step("pass", frames=frames, attributes={"attr.worker.tag.absent": ["true"]})
    return farm.submit(job_template(step, name=name), **query)
