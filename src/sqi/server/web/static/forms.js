// Sends forms without leaving the page, and keeps filters in the URL.

import { morph } from "./morph.js";
import { ask, partOf } from "./server.js";

const TYPING_PAUSE_MS = 250;
const TOAST_MS = 6000;
const toast = document.getElementById("toast");
const sending = new WeakSet();
let toastTimer, typingTimer, lastTicked;
let fitCount = 0;

export function watchForms(refresh) {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (form.hasAttribute("data-filter")) {
      event.preventDefault();
      filter(form, refresh);
    } else if (form.getAttribute("method") === "post" && !form.hasAttribute("data-plain")) {
      event.preventDefault();
      send(form, event.submitter, refresh);
    }
  });
  document.addEventListener("input", ({ target: { form } }) => {
    clearTimeout(typingTimer);
    if (form?.dataset.step) stayOnStep(form.dataset.step);
    if (form?.hasAttribute("data-filter")) typingTimer = setTimeout(filter, TYPING_PAUSE_MS, form, refresh);
    if (form?.hasAttribute("data-fit")) typingTimer = setTimeout(showFit, TYPING_PAUSE_MS);
  });
  document.addEventListener("click", tick);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && toast.replaceChildren());
}

export async function showFit() {
  const form = document.querySelector("[data-fit]");
  if (!form) return;
  const count = ++fitCount;
  const response = await post(form.dataset.fit, form);
  const fresh = response && partOf(response, "fit");
  if (fresh && count === fitCount) morph(document.getElementById("fit"), fresh);
}

// A job's page moves on to the step that runs, which would drop ticks or misdirect typed frames.
function stayOnStep(step) {
  const url = new URL(location);
  url.searchParams.set("step", step);
  history.replaceState(null, "", url);
}

function post(url, form, submitter) {
  return ask(url, { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
}

// The server may have a worker read a scene first. It limits that wait, so none is set here.
async function postSlowly(url, form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const problems = document.getElementById("problems");
  toast.replaceChildren();
  problems.textContent = "Submitting. A worker may have to read the scene first…";
  try {
    const response = await fetch(url, { method: "POST", body });
    return Object.assign(response, { content: await response.text() });
  } catch {
    return null;
  } finally {
    problems.replaceChildren();
  }
}

function showProblems(problems) {
  const shown = document.getElementById("problems");
  shown.replaceChildren(...problems.childNodes);
  shown.scrollIntoView({ block: "center" });
}

function filter(form, refresh) {
  const query = new URLSearchParams(location.search);
  query.delete("page");
  for (const [name, value] of new FormData(form)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(null, "", `${location.pathname}?${query}`.replace(/\?$/, ""));
  refresh();
}

async function send(form, submitter, refresh) {
  if (sending.has(form)) return; // the second half of a double click
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  sending.add(form);
  const response = await (form.hasAttribute("data-slow") ? postSlowly : post)(form.getAttribute("action"), form, submitter);
  sending.delete(form);
  if (response?.redirected) return location.assign(response.url);
  const problems = response && partOf(response, "problems");
  if (problems) return showProblems(problems);
  show((response && partOf(response, "notice")) ?? unconfirmed());
  if (response?.ok && form.hasAttribute("data-reset")) form.reset();
  refresh();
}

function unconfirmed() {
  const notice = document.createElement("div");
  notice.className = "notice problem";
  notice.textContent = "The server did not confirm this. Look whether it was done, and try again.";
  return notice;
}

function show(notice) {
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  close.addEventListener("click", () => toast.replaceChildren());
  notice.append(close);
  toast.replaceChildren(notice);
  clearTimeout(toastTimer);
  if (!notice.matches(".problem") && !notice.querySelector(".copy")) {
    toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
  }
}

// One box ticks all the others, and shift-click ticks a run of them.
function tick({ target, shiftKey }) {
  if (target.type !== "checkbox") return;
  const name = target.dataset.tickAll ?? target.name;
  let boxes = [...target.form.querySelectorAll(`input[name="${name}"]:enabled`)];
  if (!target.dataset.tickAll) {
    const ends = [boxes.indexOf(target), boxes.indexOf(lastTicked)];
    lastTicked = target;
    if (!shiftKey || ends[1] < 0) return;
    boxes = boxes.slice(Math.min(...ends), Math.max(...ends) + 1);
  }
  for (const box of boxes) box.checked = target.checked;
}
