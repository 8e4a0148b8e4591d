// Makes a node look like another while keeping the nodes that it has, and with them focus,
// scroll positions, selected text, ticks and whatever has been typed.

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  copyAttributes(node, fresh);
  morphChildren(node, fresh);
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function copyAttributes(node, fresh) {
  // A field that was typed in ignores its attribute from then on, even once the text is saved.
  const isSaved = node.matches("input:not([type=checkbox])") && node.value === node.defaultValue;
  if (isSaved && node.value !== fresh.defaultValue) node.value = fresh.defaultValue;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

function morphChildren(parent, freshParent) {
  const wantedIds = new Set([...freshParent.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (wantedIds.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let cursor = parent.firstChild;
  for (const fresh of [...freshParent.childNodes]) {
    const match = fresh.id ? byId.get(fresh.id) : findAlike(cursor, fresh);
    if (!match || match.nodeName !== fresh.nodeName) {
      parent.insertBefore(fresh, cursor);
      continue;
    }
    // Moving a node would take its focus, so drop what stands before it where that is possible.
    while (cursor && cursor !== match && !cursor.id) cursor = removeAndAdvance(cursor);
    if (cursor === match) cursor = cursor.nextSibling;
    else move(parent, match, cursor);
    morph(match, fresh);
  }
  while (cursor) cursor = removeAndAdvance(cursor);
}

function findAlike(cursor, fresh) {
  const isElement = fresh.nodeType === Node.ELEMENT_NODE;
  const node = isElement && cursor?.nodeType === Node.TEXT_NODE ? cursor.nextSibling : cursor;
  return node && !node.id && node.nodeName === fresh.nodeName ? node : null;
}

function move(parent, node, before) {
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  parent.insertBefore(node, before);
  focused?.focus({ preventScroll: true });
}

function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
