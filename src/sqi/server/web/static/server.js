// Talking to the server, and saying so when it does not answer.

const TIMEOUT_MS = 15000;
const banner = document.getElementById("offline");

// The response, or null when the server is away or this browser is no longer signed in.
export async function ask(url, options = {}) {
  let response = null;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    response.content = await response.text();
  } catch {
    response = null;
  }
  if (!response || response.status > 500) {
    if (banner.hidden) {
      const time = new Date().toLocaleTimeString();
      banner.textContent = `The server has been unreachable since ${time}, so this page may be out of date. Still trying.`;
    }
    banner.hidden = false;
    return null;
  }
  banner.hidden = true;
  if (response.redirected && new URL(response.url).pathname === "/sign-in") {
    location.assign(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
    return null;
  }
  return response;
}

export function partOf(response, id) {
  return new DOMParser().parseFromString(response.content, "text/html").getElementById(id);
}
