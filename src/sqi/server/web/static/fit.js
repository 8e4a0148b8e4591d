// Tells who could run a job while its form is being filled in.

import { morph } from "./morph.js";
import { partOf, post } from "./server.js";

let askedCount = 0;

export async function showFit() {
  const form = document.querySelector("[data-fit]");
  if (!form) return;
  const number = ++askedCount;
  const response = await post(form.dataset.fit, new URLSearchParams(new FormData(form)));
  // The button comes along, since the user may have signed in again with another role.
  for (const id of ["fit", "send"]) {
    const fresh = partOf(response, id);
    if (fresh && number === askedCount) morph(document.getElementById(id), fresh);
  }
}
