"""What must hold for every form, field and button. The tests find these on the pages themselves."""

import re

import pytest
from playwright.sync_api import expect

from sqi.server.web.site import ROUTERS
from tests.support.farm import kill_tree
from tests.support.web.busy_farm import BusyFarm, prepare
from tests.support.web.probed_pages import ProbedPage
from tests.support.web.web_users import new_token

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

JOB_FORMS = ["submit", "edit", "resubmit"]
PAGES_THAT_POST = ["jobs", "job", "held job", "task", "worker", *JOB_FORMS, "settings"]
PAGES = [*PAGES_THAT_POST, "farm", "workers", "products", "tasks", "history", "usage"]
ROUTES_WITHOUT_A_WALK = {
    # test_signing_in.py has these.
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
    # These are for scripts and downloads.
    "GET /attempts/{attempt_id}/download",
    "GET /attempts/{attempt_id}/log",
    "GET /jobs/{job_id}/flip-book",
    "GET /jobs/{job_id}/previews/{preview_id}",
    "GET /sign-in/state",
    "GET /static/{name}",
    "GET /usage.csv",
    "POST /submit/fit",
    # test_downloads.py has these.
    "GET /jobs/{job_id}/files.zip",
    "GET /jobs/{job_id}/files/{file_id}",
    "GET /tasks/{task_id}/picture",
    "POST /jobs/{job_id}/delete",
}
NEVER_USABLE_HERE = {
    "/workers/ID Release",  # a quarantine takes a second worker
    "/workers/ID Evict",  # this one runs no task
}
HIDDEN_FROM_OTHERS = (
    "tokens ",  # only admins may list them
    "notifications ",  # likewise
    "/jobs/ID/requeue task",  # a box on each frame; the field beside them says why not
)
PROGRAMMERS_WORDS = re.compile(
    r"`|\w\[\d+\]|\^\[|\w_\w|:\d+:|str-enum|pydantic|regex|pattern|Traceback|Input should|integer"
)


@pytest.fixture(scope="module")
def farm(module_farm):
    """Its own, since these tests press every button."""
    prepare(module_farm)
    return module_farm


@pytest.fixture
def busy(farm, tmp_path):
    return BusyFarm(farm, tmp_path)


def test_the_walk_reaches_every_page_and_form_and_none_shows_a_backtick(page, busy):
    reached = set()
    for name in PAGES:
        assert page.goto(busy.path_of(name)).ok
        assert "`" not in page.locator("body").text_content(), name
        actions = page.locator("main form[method=post]").evaluate_all(
            "forms => forms.map(it => it.getAttribute('action'))"
        )
        assert bool(actions) == (name in PAGES_THAT_POST), name
        reached |= {("GET", busy.path_of(name).split("?")[0]), *(("POST", it) for it in actions)}
    missed = {
        f"{method} {route.path}"
        for router in ROUTERS
        for route in router.routes
        for method in route.methods
        if not any(method == used and route.path_regex.match(path) for used, path in reached)
    }
    assert missed == ROUTES_WITHOUT_A_WALK


class FilledPage(ProbedPage):
    """Filters hide rows, so a page has either its posted fields filled in, or its others."""

    def fill(self, *, is_posted):
        self.page.set_viewport_size({"width": 900, "height": 400})
        self.filled = [it for it in self.fields() if it.is_posted == is_posted]
        for field in self.filled:
            self.fill_well(field)
        return self

    def focus(self, number):
        self.page.evaluate(
            """number => {
                const field = probe.filled[number];
                field.focus({ preventScroll: true });
                if (field.selectionStart != null) field.setSelectionRange(1, 3);
            }""",
            number,
        )
        self._left_as = self.page.evaluate("probe.remember()")

    def assert_is_as_left(self, after):
        self.refresh()
        assert self.page.evaluate("probe.recall()") == self._left_as, f"{self.path} after {after}"


def test_nothing_changes_what_was_typed_ticked_focused_or_scrolled_to(tab, farm, busy):
    pages = []
    for name in PAGES:
        kinds = {it.is_posted for it in ProbedPage(tab.page, busy.path_of(name)).fields()}
        for is_posted in sorted(kinds, reverse=True):
            pages.append(
                FilledPage(tab.open_another(), busy.path_of(name)).fill(is_posted=is_posted)
            )
    tab.page.goto("/sign-in")

    for number in range(max(len(it.filled) for it in pages)):
        in_turn = [it for it in pages if number < len(it.filled)]
        for it in in_turn:
            it.focus(number)
        busy.move_on()
        for it in in_turn:
            it.assert_is_as_left(f"a task's end, with the focus in {it.filled[number].kind}")
    expect(pages[0].page.get_by_role("link", name="shot 4")).to_be_attached()  # it is refreshed

    def assert_all_are_as_left(after, *, banner=None):
        for it in pages:
            it.assert_is_as_left(after)
            shown = it.page.locator("#messages .banner:visible")
            expect(shown).to_have_id(banner) if banner else expect(shown).to_have_count(0)

    for it in pages:
        it.focus(len(it.filled) - 1)
    tab.expected_errors = ["net::ERR_", "status of 401", "status of 503"]
    kill_tree(farm.server)
    try:
        assert_all_are_as_left("the server has gone", banner="offline")
    finally:
        farm.start_server()
    farm.wait_for_worker("shot-node")
    assert_all_are_as_left("the server has come back")

    tab.page.context.clear_cookies()
    assert_all_are_as_left("the sign-in has ended", banner="signed-out")
    tab.page.get_by_label("Token").fill(farm.admin_token)
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("h1")).to_have_text("Farm")
    assert_all_are_as_left("a sign-in in another tab")

    for it in pages:
        it.page.bring_to_front()  # Firefox tells a tab in the background nothing about its focus
        tab.page.context.clear_cookies()
        it.refresh()
        it.page.get_by_label("Token to sign in again").fill(farm.admin_token)
        it.page.keyboard.press("Enter")
        expect(it.page.locator("#signed-out")).to_be_hidden()
        it.assert_is_as_left("a sign-in in its banner")


class Presser:
    """Presses a button twice at once, and again when the page has answered and changed."""

    def __init__(self, probed, busy, way):
        self.probed, self.page, self.busy, self.way = probed, probed.page, busy, way

    def press_once(self, count=1):
        if self.way == "click":
            self.page.mouse.click(*self._spot, click_count=count)
        else:
            for _ in range(count):
                self.page.keyboard.press("Enter")

    def aim_at(self, element):
        self.probed.pass_time(10)
        element.evaluate("it => { it.scrollIntoView({block: 'center'}); it.focus() }")
        box = element.bounding_box()
        self._spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def press(self, element):
        """The forms that were sent."""
        self.aim_at(element)
        self.press_once(count=2)
        self.probed.settle()
        state = self.busy.state()
        self.probed.pass_time(0.3)
        self.press_once()
        self.probed.settle()
        assert self.busy.state() == state, "a repeated press has acted"
        return self.probed.posts()


def check_button(probed, busy, button, way):
    page, presser = probed.page, Presser(probed, busy, way)
    probed.fill_form_of(button)
    before = busy.state()
    if page.locator("#job-form").count():  # it leads to another page
        presser.aim_at(probed.element(button))
        with page.expect_request(lambda it: it.url.endswith(("submit", "/edit"))):
            presser.press_once(count=2)
        expect(page.locator("#frames")).to_be_visible()
        assert busy.state() != before
        assert len(busy.state()["jobs"]) == len(before["jobs"]) + ("Submit" in button.kind)
        return

    assert presser.press(probed.element(button)) == ["no"]
    question = page.locator("dialog#question")
    if not question.count():
        assert not button.is_dangerous, "it did not ask first"
        assert before["work"] <= busy.work(), "it destroyed work without asking"
    else:
        assert busy.state() == before, "it acted before it asked"
        assert "`" not in question.inner_text()
        answer = "no" if way == "click" else "yes"
        sent = presser.press(question.locator(f"[value={answer}]").element_handle())
        expect(question).to_have_count(0)
        if answer == "no":
            assert (sent, busy.state()) == ([], before), "going back has changed something"
            return
        assert sent == ["yes"]
    ((tone, text),) = probed.take_notices()
    assert "`" not in text
    assert tone == ("neutral" if busy.state() == before else "done"), text


@pytest.mark.parametrize("name", PAGES_THAT_POST)
def test_a_double_press_acts_once_and_nothing_is_destroyed_unasked(page, busy, name):
    probed = ProbedPage(page, busy.path_of(name))
    kinds = {it.kind for it in probed.buttons() if it.is_posted} - NEVER_USABLE_HERE
    if name == "held job":  # its other buttons are those of any job
        kinds = {"/jobs Approve"}
    left = {(kind, way) for kind in kinds for way in ("click", "Enter")}

    def turns_left():
        usable = [it for it in probed.buttons() if it.is_usable]
        return [(it, way) for way in ("click", "Enter") for it in usable if (it.kind, way) in left]

    # One press makes another button usable, as Pause does Resume. Those that destroy go last.
    while left:
        turns = turns_left()
        if not turns and name == "task":  # a skipped task cannot be canceled
            again = {"task_ids": [f"{busy.job_id}.0.2"]}
            busy.farm.api.post(f"/jobs/{busy.job_id}/requeue", json=again).raise_for_status()
            probed.refresh()
        elif not turns and name == "held job":
            probed = ProbedPage(page, busy.next_held_job())
        turns = turns_left()
        assert turns, f"these never become usable: {left}"
        button, way = min(turns, key=lambda turn: turn[0].is_dangerous)
        left.remove((button.kind, way))
        print(f"{way} on {button.kind}")
        check_button(probed, busy, button, way)
        if name in JOB_FORMS:
            probed = ProbedPage(page, probed.path)


def bad_value_for(field):
    if field.type == "number":
        return "99999999999"
    if field.type in ("text", "textarea") and not field.has_most_length:
        return "abc" if field.name.lower().endswith("frames") else "not well? " * 900
    return None  # it cannot be given one


@pytest.mark.parametrize("name", ["jobs", "job", *JOB_FORMS, "settings"])
def test_a_bad_value_gets_plain_words_at_its_field_until_it_is_edited(tab, page, busy, name):
    tab.expected_errors = ["status of 400", "status of 422"]
    probed, before = ProbedPage(page, busy.path_of(name)), busy.state()
    fields = [it for it in probed.fields() if it.is_posted and bad_value_for(it)]
    assert fields
    for field in probed.fields():
        if field.is_posted:
            probed.fill_well(field)
    for field in fields:
        print(field.kind)
        button = next(it for it in probed.buttons() if field.kind in it.fields)
        element = probed.element(field)
        element.press("ControlOrMeta+a")
        page.keyboard.insert_text(bad_value_for(field))
        probed.pass_time(10)
        probed.element(button).click()
        probed.settle()

        if probed.posts():
            error = page.locator(".field-error")
            assert page.locator("#toast .notice, dialog").all_inner_texts() == []
            assert [element.get_attribute("aria-errormessage")] == error.evaluate_all(
                "all => all.map(it => it.id)"
            )
            assert not PROGRAMMERS_WORDS.search(error.inner_text()), error.inner_text()
            assert len(error.inner_text()) < 300
            probed.refresh()
            expect(error).to_be_in_viewport()
            assert element.evaluate("it => it === document.activeElement")
            page.keyboard.press("End")
            page.keyboard.press("Backspace")
            expect(error).to_have_count(0)
        else:  # the browser has said it, at the field
            assert element.evaluate("it => it === document.activeElement && it.validationMessage")
        probed.fill_well(field)
    assert busy.state() == before


@pytest.mark.parametrize("role", ["viewer", "submitter"])
def test_a_control_that_is_not_for_this_user_is_there_and_says_why(tab, page, farm, busy, role):
    def posted_controls(probed):
        return {it.kind: it for it in probed.controls() if it.is_posted}

    paths = {name: busy.path_of(name) for name in PAGES_THAT_POST}
    kinds = {name: posted_controls(ProbedPage(page, path)).keys() for name, path in paths.items()}
    token = new_token(farm, role, name="typed-in")["token"]
    page.request.post("/sign-in", form={"token": token})
    before = busy.state()
    for name, path in paths.items():
        probed = ProbedPage(page, path)
        controls = posted_controls(probed)
        assert controls.keys() == {
            it for it in kinds[name] if not it.startswith(HIDDEN_FROM_OTHERS)
        }
        if name in JOB_FORMS:  # anybody may fill these in, to see values and who could run the job
            may_send = role == "submitter" and name != "edit"
            controls = {} if may_send else {it.kind: it for it in probed.buttons()}
        elif (name, role) == ("jobs", "submitter"):  # the buttons are for their own jobs
            controls = {kind: it for kind, it in controls.items() if it.name == "job"}
        for kind, control in controls.items():
            assert not control.is_usable, kind
            assert "admin" in control.why_not or "submitter" in control.why_not, kind
            if control.type == "submit":
                probed.pass_time(10)
                probed.element(control).click(force=True)
                ((_, text),) = probed.take_notices()
                assert control.why_not in text
        assert probed.posts() == [], name
        if controls:  # a phone shows no titles
            assert re.search(
                r"[Oo]nly (they or |they, )?an? (admin|submitter|wrangler)", page.inner_text("main")
            ), name
    assert busy.state() == before
