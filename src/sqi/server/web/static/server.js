// Talking to the server, and saying so when it is slow, away or no longer knows this browser.

const SLOW_MS = 3000;
const TIMEOUT_MS = 15000;
const banner = document.getElementById("offline");
const signInForm = document.getElementById("signed-out");
let askedCount = 0;
let lastAnswered = 0;
let troubleSince, csrf, focusBeforeSignIn;

// The response, with its text as `content`; null without an answer.
export async function ask(url, { isSlow = false, ...options } = {}) {
  const number = ++askedCount;
  const isNewest = () => number > lastAnswered;
  const slowTimer = isSlow ? 0 : setTimeout(() => isNewest() && banner.hidden && showTrouble("slow to answer"), SLOW_MS);
  let response = null;
  try {
    const signal = isSlow ? null : AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(url, { ...options, signal, headers: { "X-Script": "1" } });
    response.content = await response.text();
  } catch {
    response = null;
  }
  clearTimeout(slowTimer);
  if (isNewest()) {
    lastAnswered = number;
    if (!response || response.status > 500) showTrouble("unreachable");
    else noteSignIn(response);
  }
  return response;
}

export async function post(url, body, isSlow = false) {
  if (csrf && body.has("csrf")) body.set("csrf", csrf);
  const response = await ask(url, { method: "POST", body, isSlow });
  const renewed = response?.status === 403 && response.headers.get("X-CSRF");
  if (!renewed || renewed === body.get("csrf")) return response;
  body.set("csrf", renewed); // another tab has just signed in
  return ask(url, { method: "POST", body, isSlow });
}

export function partOf(response, id) {
  return response && new DOMParser().parseFromString(response.content, "text/html").getElementById(id);
}

export function showTrouble(state) {
  troubleSince ??= new Date().toLocaleTimeString();
  const text = `The server has been ${state} since ${troubleSince}, so this page may be out of date. Still trying.`;
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = false;
}

export function hideTrouble() {
  troubleSince = null;
  banner.hidden = true;
}

function noteSignIn(response) {
  if (!signInForm) return;
  if (response.status === 401) {
    hideTrouble();
    const cause = partOf(response, "notice")?.querySelector("p").textContent.replace("✕", "").trim() ?? "";
    const text = `You are signed out. ${cause} What you have typed is kept.`;
    const line = signInForm.querySelector("p");
    if (line.textContent !== text) line.textContent = text;
    signInForm.hidden = false;
  } else if (response.headers.has("X-CSRF")) {
    csrf = response.headers.get("X-CSRF");
    if (signInForm.contains(document.activeElement)) focusBeforeSignIn?.focus({ preventScroll: true });
    signInForm.hidden = true;
  }
}

document.addEventListener("focusin", ({ target }) => {
  if (!signInForm?.contains(target)) focusBeforeSignIn = target;
});
