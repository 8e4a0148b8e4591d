// Tick boxes in a list: one ticks all the others, shift-click ticks a run, and they are counted.

let lastTicked;

export function tick({ target, shiftKey }) {
  if (target.type !== "checkbox" || !target.form) return;
  let boxes = boxesOf(target.form, target.dataset.tickAll ?? target.name);
  if (!target.dataset.tickAll) {
    const ends = [boxes.indexOf(target), boxes.indexOf(lastTicked)];
    lastTicked = target;
    boxes = shiftKey && ends[1] >= 0 ? boxes.slice(Math.min(...ends), Math.max(...ends) + 1) : [];
  }
  for (const box of boxes) box.checked = target.checked;
  countTicks();
}

export function countTicks() {
  for (const counter of document.querySelectorAll("[data-tick-count]")) {
    const count = boxesOf(counter.closest("form"), counter.dataset.tickCount).filter((box) => box.checked).length;
    const isAll = counter.closest("form").querySelector("[name=matching]:checked");
    counter.textContent = `${isAll ? "All" : count ? count.toLocaleString() : "None"} ticked`;
  }
  for (const all of document.querySelectorAll("[data-tick-all]")) {
    const boxes = boxesOf(all.form, all.dataset.tickAll);
    all.checked = boxes.length > 0 && boxes.every((box) => box.checked);
    all.indeterminate = !all.checked && boxes.some((box) => box.checked);
  }
}

function boxesOf(form, name) {
  return [...form.querySelectorAll(`input[type=checkbox][name="${CSS.escape(name)}"]:enabled`)];
}
