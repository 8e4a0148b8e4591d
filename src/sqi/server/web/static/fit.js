// Tells who could run a job while its form is being filled in.

import { morph } from "./morph.js";
import { partOf, post } from "./server.js";

let askedCount = 0;

export async function showFit() {
  const form = document.querySelector("[data-fit]");
  if (!form) return;
  const number = ++askedCount;
  const response = await post(form.dataset.fit, new URLSearchParams(new FormData(form)));
  if (number !== askedCount) return;
  // The product has been deleted, so the last count is no longer true.
  if (response?.status === 404) document.getElementById("fit").replaceChildren(partOf(response, "notice")?.querySelector("p") ?? "");
  // The button comes along, since the user may have signed in again with another role.
  for (const id of ["fit", "send"]) {
    const fresh = partOf(response, id);
    if (fresh) morph(document.getElementById(id), fresh);
  }
}
