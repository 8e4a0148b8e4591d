// Tells who could run a job while its form is being filled in.

import { morph } from "./morph.js";
import { partOf, post } from "./server.js";

let askedCount = 0;

export async function showFit() {
  const form = document.querySelector("[data-fit]");
  if (!form) return;
  const number = ++askedCount;
  const fresh = partOf(await post(form.dataset.fit, new URLSearchParams(new FormData(form))), "fit");
  if (fresh && number === askedCount) morph(document.getElementById("fit"), fresh);
}
