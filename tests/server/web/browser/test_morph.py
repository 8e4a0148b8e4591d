"""A refresh, on random lists: the page ends as the server sent it, and keeps the user's part."""

import random

import pytest

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

# Types in one row, refreshes, and tells what became of the page.
PLAY = """async (rounds) => {
  const { morph } = await import("/static/morph.js");
  const parse = (html) => Object.assign(document.createElement("div"), { innerHTML: html });
  return rounds.map(([before, after, typedId]) => {
    const list = document.body.appendChild(parse(before));
    const field = document.getElementById(typedId).querySelector("[name=cap]");
    field.focus();
    field.value = "typed";
    field.setSelectionRange(2, 3);
    morph(list, parse(after));
    const kept = [document.activeElement === field, field.value, field.selectionStart];
    const gone = [...list.querySelectorAll("[data-gone]")];
    const goneIds = gone.map((it) => it.getAttribute("id"));
    gone.forEach((it) => it.remove());
    const others = [...list.querySelectorAll("[name=cap]")].filter((it) => it !== field);
    const isFresh = list.innerHTML === parse(after).innerHTML;
    list.remove();
    return { kept, goneIds, isFresh, follow: others.every((it) => it.value === it.defaultValue) };
  });
}"""


def rows(chance, numbers):
    def maybe(text):
        return chance.choice(["", text])

    return "".join(
        f'{maybe("<p>note</p>")}{maybe(" ")}<form id="row-{number}"><input name="id">'
        f"{maybe('<span class=state>paused</span>')}"
        f'<label>Cap <input name="cap" value="{chance.randrange(3)}"></label></form>'
        for number in numbers
    )


def test_rows_come_go_and_move_around_the_field_in_use(page):
    chance, rounds, expected = random.Random(14), [], []
    for _ in range(300):
        before, after = (chance.sample(range(8), chance.randint(1, 8)) for _ in range(2))
        typed = chance.choice(before)
        rounds.append([rows(chance, before), rows(chance, after), f"row-{typed}"])
        gone_ids = [] if typed in after else [f"row-{typed}"]
        expected.append(
            {"kept": [True, "typed", 2], "goneIds": gone_ids, "isFresh": True, "follow": True}
        )
    page.goto("/submit")
    assert page.evaluate(PLAY, rounds) == expected
