// Keeps the page fresh by asking for it again and changing only what differs.

import { showFit } from "./fit.js";
import { feedFlipBook } from "./flipbook.js";
import { watchForms } from "./forms.js";
import { followLog } from "./log.js";
import { morph } from "./morph.js";
import { watchNotices } from "./notices.js";
import { dropRepeatedPresses } from "./presses.js";
import { ask, hideTrouble, showTrouble } from "./server.js";
import { countTicks } from "./ticks.js";

const REFRESH_MS = 2000;
const main = document.getElementById("main");
const isSignedIn = document.getElementById("signed-out") !== null;
let refreshCount = 0;

async function refresh() {
  if (!isSignedIn) return;
  const isLive = main.hasAttribute("data-live");
  const count = ++refreshCount;
  const response = await ask(isLive ? location.href : "/sign-in/state");
  if (count !== refreshCount || !response || response.status === 401 || response.status > 500) return;
  const page = new DOMParser().parseFromString(response.content, "text/html");
  const isUsable = page.getElementById("main") && (response.ok || response.status === 404);
  if (!isUsable) return showTrouble(`answering with error ${response.status}`);
  hideTrouble();
  for (const id of isLive ? ["account", "main"] : ["account"]) morph(document.getElementById(id), page.getElementById(id));
  countTicks();
}

async function keepFresh() {
  for (;;) {
    if (!document.hidden) await Promise.allSettled([followLog(), showFit(), feedFlipBook()]);
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh().catch(reportError);
  }
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
dropRepeatedPresses();
watchNotices();
watchForms(refresh);
countTicks();
keepFresh();
