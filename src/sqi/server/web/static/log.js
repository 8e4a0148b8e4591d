// Appends what a task has printed since the page was made.

import { ask } from "./server.js";

const MOST_PIECES = 200;

// Whoever runs a task again wants to see the new attempt, and not the one that they were reading.
document.addEventListener("accepted", ({ target }) => {
  if (target.value !== "retry" || !document.getElementById("log")) return;
  const url = new URL(location);
  for (const name of ["attempt", "at"]) url.searchParams.delete(name);
  history.replaceState(null, "", url);
});

export async function followLog() {
  const log = document.querySelector("[data-follow]");
  if (!log) return;
  if (!log.hasAttribute("data-started")) log.scrollTop = log.scrollHeight;
  log.toggleAttribute("data-started", true);
  for (let round = 0; round < 10; round++) {
    const from = log.dataset.end;
    const response = await ask(`${log.dataset.follow}?at=${from}`);
    if (!response?.ok || !response.content || log.dataset.end !== from) return;
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    const skipped = response.headers.get("X-Start") - from;
    if (skipped > 0) log.append(`\n[${skipped.toLocaleString()} bytes are left out here; the download has them]\n`);
    log.append(response.content);
    log.dataset.end = response.headers.get("X-End");
    if (isAtEnd) {
      if (log.childNodes.length > MOST_PIECES) log.toggleAttribute("data-cut", true);
      while (log.childNodes.length > MOST_PIECES) log.firstChild.remove();
      log.scrollTop = log.scrollHeight;
    }
    if (log.dataset.end === response.headers.get("X-Size")) return;
  }
}
