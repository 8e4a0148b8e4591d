// Sends forms without leaving the page, and keeps filters in the URL.

import { defaultOf, FIELDS, markSaved, setValue, valueOf } from "./fields.js";
import { showFit } from "./fit.js";
import { clearProblems, isConfirmed, noticeOf, showNotice, tellOnNextPage } from "./notices.js";
import { partOf, post } from "./server.js";
import { countTicks, tick } from "./ticks.js";

const TYPING_PAUSE_MS = 250;
const UNCONFIRMED = "The server did not confirm this. Look whether it was done before you try again.";
const sending = new WeakSet();
let typingTimer;

export function watchForms(refresh) {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (form.hasAttribute("data-filter")) {
      event.preventDefault();
      filter(form, refresh);
    } else if (form.getAttribute("method") === "post" && !form.hasAttribute("data-plain")) {
      event.preventDefault();
      if (!sending.has(form)) submit(form, event.submitter, refresh);
    }
  });
  document.addEventListener("input", ({ target: { form } }) => {
    clearTimeout(typingTimer);
    if (form?.hasAttribute("data-filter")) typingTimer = setTimeout(filter, TYPING_PAUSE_MS, form, refresh);
    if (form?.hasAttribute("data-fit")) typingTimer = setTimeout(showFit, TYPING_PAUSE_MS);
  });
  for (const type of ["focusin", "pointerdown", "wheel"]) document.addEventListener(type, stayHere, { passive: true });
  document.addEventListener("click", tick);
  document.addEventListener("click", explainUnusable);
  document.addEventListener("keydown", pressOwnButton);
}

// A page moves on to the step or attempt that runs, until the user turns to the one on show.
function stayHere({ target }) {
  const url = new URL(location);
  const query = new URLSearchParams(target.closest?.("[data-stay]")?.dataset.stay ?? "");
  for (const [name, value] of query) url.searchParams.set(name, value);
  if (query.size && url.href !== location.href) history.replaceState(null, "", url);
}

function explainUnusable(event) {
  const button = event.target.closest("[aria-disabled]");
  if (!button) return;
  event.preventDefault();
  showNotice(noticeOf(button.title, "neutral"));
}

// A browser would press the form's first button, whichever that is.
function pressOwnButton(event) {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  const button = event.target.closest(".joined")?.querySelector("button");
  if (button || event.target.type === "checkbox") event.preventDefault();
  button?.click();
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

async function submit(form, button, refresh) {
  const usedFields = [...form.querySelectorAll(FIELDS)].filter((it) => it.closest(".joined")?.contains(button) ?? true);
  const sentValues = new Map(usedFields.map((field) => [field, valueOf(field)]));
  sending.add(form);
  button?.setAttribute("aria-busy", "true");
  clearProblems(form);
  const response = await send(form, button);
  if (response?.ok) (button ?? form).dispatchEvent(new Event("accepted", { bubbles: true }));
  if (response?.redirected) {
    // The form stays busy until the next page has come, and works again after Back.
    addEventListener("pagehide", () => release(form, button), { once: true });
    if (form.dataset.done) tellOnNextPage(form.dataset.done);
    return location.assign(response.url);
  }
  if (response !== undefined) showAnswer(form, response, sentValues);
  // What is pressed next must be pressed on what is true now.
  if (response?.ok) await refresh().catch(reportError);
  release(form, button);
}

function release(form, button) {
  sending.delete(form);
  button?.removeAttribute("aria-busy");
}

// Undefined if the user, told what it would touch, goes back.
async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const [url, isSlow] = [form.getAttribute("action"), form.hasAttribute("data-slow")];
  const problems = isSlow && document.getElementById("problems");
  async function postAs(confirmed) {
    if (problems) problems.replaceChildren(noticeOf(form.dataset.slow || "Submitting…", "neutral"));
    body.set("confirmed", confirmed);
    const answer = await post(url, body, isSlow || body.has("matched")); // that may be a thousand jobs
    if (problems) problems.replaceChildren();
    return answer;
  }
  const response = await postAs("no");
  const question = partOf(response, "question");
  if (!question) return response;
  if (!(await isConfirmed(question, button))) return undefined;
  for (const { name, value } of question.querySelectorAll("input")) body.set(name, value);
  return postAs("yes");
}

function showAnswer(form, response, sentValues) {
  const problems = partOf(response, "problems");
  if (problems) {
    const shown = document.getElementById("problems");
    shown.replaceChildren(...problems.childNodes);
    return shown.scrollIntoView({ block: "center" });
  }
  if (response?.status === 401) return showNotice(noticeOf("Not done: sign in again first.", "problem"), form);
  const notice = partOf(response, "notice");
  showNotice(notice ?? noticeOf(UNCONFIRMED, "problem"), form);
  if (!notice || !response.ok) return;
  for (const [field, value] of sentValues) {
    if (valueOf(field) !== value) continue; // typed in since
    if (form.hasAttribute("data-reset") || field.type === "checkbox") setValue(field, defaultOf(field));
    else markSaved(field);
  }
  countTicks();
}
