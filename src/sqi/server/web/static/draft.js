// Keeps the values of a job's form with its entry in the browser's history, for Back and for a reload.
//
// The key is kept with them, so that a submission whose answer was lost is known when it is
// repeated. Once a job is known to be made, the form gets a new key and can make another.

import { FIELDS, isEdited, markSaved, setValue, unfold, valueOf } from "./fields.js";
import { showFit } from "./fit.js";

const TYPING_PAUSE_MS = 400; // Safari allows 100 changes to the history in 30 s
const form = document.getElementById("job-form");
const fields = [...form.querySelectorAll(FIELDS)];
const key = form.querySelector("[name=key]"); // the Edit form has none
const queue = form.querySelector("[name=queue]");
let typingTimer;

function save() {
  clearTimeout(typingTimer);
  const values = fields.filter(isEdited).map((field) => [field.name, valueOf(field)]);
  history.replaceState({ key: key?.value, values: Object.fromEntries(values) }, "");
}

function restore({ key: savedKey, values }) {
  if (key) key.value = savedKey;
  for (const field of fields) {
    const value = values[field.name];
    const isOffered = !field.options || [...field.options].some((option) => option.value === value);
    if (value === undefined || !isOffered) continue;
    setValue(field, value);
    unfold(field);
  }
  showFit();
}

function showQueueFields() {
  for (const group of form.querySelectorAll("[data-queue]")) group.hidden = group.dataset.queue !== queue.value;
}

function renewKey() {
  key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  document.getElementById("problems").replaceChildren();
  save();
}

// After Back, the form must not make the same changes again, over somebody's later ones.
function forgetChanges() {
  fields.forEach(markSaved);
  save();
  addEventListener("pageshow", () => location.reload());
}

if (history.state?.values) restore(history.state);
showQueueFields();
queue.addEventListener("change", showQueueFields);
form.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(save, TYPING_PAUSE_MS);
});
form.addEventListener("focusout", save);
form.addEventListener("submit", save);
form.addEventListener("accepted", key ? renewKey : forgetChanges);
