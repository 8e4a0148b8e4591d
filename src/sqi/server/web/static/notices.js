// Showing the server's answer to a form: a notice, a secret, errors at their fields, or a question.

import { FIELDS, unfold } from "./fields.js";

const DONE_MS = 8000;
const MOST_NOTICES = 3;
const toast = document.getElementById("toast");
const problemByForm = new WeakMap();
let errorCount = 0;

export function watchNotices() {
  document.addEventListener("keydown", ({ key }) => key === "Escape" && toast.replaceChildren());
  document.addEventListener("input", ({ target }) => clearError(target));
  document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
  const passed = sessionStorage.getItem("notice");
  sessionStorage.removeItem("notice");
  if (passed) showNotice(noticeOf(passed, "done"));
}

export function tellOnNextPage(text) {
  sessionStorage.setItem("notice", text);
}

export function noticeOf(text, tone) {
  const notice = Object.assign(document.createElement("div"), { className: `notice ${tone}` });
  notice.append(Object.assign(document.createElement("p"), { textContent: text }));
  return notice;
}

export function showNotice(notice, form) {
  notice.removeAttribute("id");
  if (notice.querySelector("[data-field]") && moveToFields(notice, form)) return;
  const isSecret = notice.matches(".secret");
  const close = Object.assign(document.createElement("button"), { type: "button", textContent: isSecret ? "Done" : "Close" });
  close.addEventListener("click", () => notice.remove());
  notice.append(close);
  if (isSecret) {
    notice.toggleAttribute("data-local");
    form.after(notice);
    notice.scrollIntoView({ block: "nearest" });
    return;
  }
  for (const shown of [...toast.children]) if (shown.isEqualNode(notice)) shown.remove();
  toast.append(notice);
  if (toast.children.length > MOST_NOTICES) toast.firstChild.remove();
  if (notice.matches(".problem")) problemByForm.set(form, notice);
  else if (!notice.matches(".warning")) setTimeout(() => notice.remove(), DONE_MS);
}

export function clearProblems(form) {
  problemByForm.get(form)?.remove();
  form.querySelectorAll("[aria-invalid]").forEach(clearError);
}

export function isConfirmed(dialog, pressed) {
  document.body.append(dialog);
  dialog.showModal();
  // Or a late second click on what asked the question would answer it.
  const yes = dialog.querySelector("[value=yes]");
  if (pressed && overlap(yes, pressed)) yes.form.classList.add("mirrored");
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

function overlap(...elements) {
  const [a, b] = elements.map((it) => it.getBoundingClientRect());
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

// False if some error has no field to stand at.
function moveToFields(notice, form) {
  const fields = [...form.querySelectorAll(FIELDS)];
  for (const line of notice.querySelectorAll("[data-field]")) {
    const field = fields.find((it) => it.name === line.dataset.field);
    if (!field) continue;
    const error = Object.assign(line.lastElementChild, { id: `error-${++errorCount}`, className: "field-error", role: "alert" });
    error.toggleAttribute("data-local");
    unfold(field);
    field.setAttribute("aria-invalid", "true");
    field.setAttribute("aria-errormessage", error.id);
    (field.closest(".joined") ?? field).after(error);
    line.remove();
  }
  const first = form.querySelector("[aria-invalid]");
  first?.focus({ preventScroll: true });
  first?.scrollIntoView({ block: "center" });
  return !notice.querySelector("[data-field]");
}

function clearError(field) {
  document.getElementById(field.getAttribute("aria-errormessage"))?.remove();
  field.removeAttribute("aria-invalid");
  field.removeAttribute("aria-errormessage");
}

// navigator.clipboard exists only under TLS, which a farm need not have.
function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  const isCopied = document.execCommand("copy");
  showNotice(noticeOf(isCopied ? "Copied." : "It is selected; copy it with the keyboard.", isCopied ? "done" : "neutral"));
}
