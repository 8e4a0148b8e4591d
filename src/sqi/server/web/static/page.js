// Keeps the page fresh by asking for it again and changing only what differs.

import { feedFlipBook } from "./flipbook.js";
import { showFit, watchForms } from "./forms.js";
import { followLog } from "./log.js";
import { morph } from "./morph.js";
import { ask, partOf } from "./server.js";

const REFRESH_MS = 2000;
const main = document.getElementById("main");
let refreshCount = 0;

async function refresh() {
  if (!main.hasAttribute("data-live")) return;
  const count = ++refreshCount;
  const response = await ask(location.href, { headers: { "X-Refresh": "1" } });
  const fresh = response && partOf(response, "main");
  if (fresh && count === refreshCount && (response.ok || response.status === 404)) morph(main, fresh);
}

async function keepFresh() {
  for (;;) {
    if (!document.hidden) await Promise.allSettled([followLog(), showFit(), feedFlipBook()]);
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh().catch(reportError);
  }
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
watchForms(refresh);
keepFresh();
