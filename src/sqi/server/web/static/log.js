// Appends what a task has printed since the page was made.

import { ask } from "./server.js";

const MOST_PIECES = 200;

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
      while (log.childNodes.length > MOST_PIECES) log.firstChild.remove();
      log.scrollTop = log.scrollHeight;
    }
    if (log.dataset.end === response.headers.get("X-Size")) return;
  }
}
