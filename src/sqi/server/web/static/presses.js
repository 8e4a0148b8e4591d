// Drops the second half of a double click or of a double Enter, whatever it would land on.

const REPEAT_MS = 800;
const SAME_SPOT_PX = 6;
let last = null;

export function dropRepeatedPresses() {
  addEventListener("click", onClick, true);
  addEventListener("keydown", onKey, true);
  addEventListener("input", () => (last = null), true);
}

function onClick(event) {
  if (!event.detail) return; // made by a key
  const isOnSameSpot = last && Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < SAME_SPOT_PX;
  if (isOnSameSpot && isSoon(event)) drop(event);
  else last = event.target.closest("button:not([type=button]), .notice button, [data-download]") ? event : null;
}

function onKey(event) {
  const isButton = event.target.matches("button:not([type=button])");
  const isPress = event.key === "Enter" ? isButton || event.target.matches("input") : event.key === " " && isButton;
  if (!isPress) last = null;
  else if (event.repeat || (last?.key && isSoon(event))) drop(event);
  else last = event;
}

function isSoon(event) {
  return event.timeStamp - last.timeStamp < REPEAT_MS;
}

function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
  last = event;
}
