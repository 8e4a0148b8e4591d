// Makes a node look like another while keeping the nodes that it has, and with them focus,
// scroll positions, selected text, ticks and whatever has been typed.
//
// data-keep: the server's later versions of this element are ignored.
// data-local: a script added this element, and only a script removes it.
// data-gone: the server no longer sends this element, but the user has typed or ticked in it.

import { defaultOf, FIELDS, isEdited, setValue, valueOf } from "./fields.js";

const LOCAL_ATTRIBUTES = ["open", "aria-busy", "aria-invalid", "aria-errormessage"];
const TYPED_FIELDS = "textarea, input:not([type=checkbox])";

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  const isField = node.matches(FIELDS);
  const entered = isField && isEdited(node) ? valueOf(node) : null;
  copyAttributes(node, fresh);
  morphChildren(node, fresh);
  if (isField) setValue(node, entered ?? defaultOf(node));
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function copyAttributes(node, fresh) {
  for (const name of node.getAttributeNames()) {
    if (!LOCAL_ATTRIBUTES.includes(name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

function morphChildren(parent, freshParent) {
  const [present, wanted] = [childrenByKey(parent), childrenByKey(freshParent)];
  const unplaced = [];
  for (const [key, node] of present) {
    if (wanted.has(key)) unplaced.push(node);
    else if (holdsInput(node)) node.toggleAttribute("data-gone", true);
    else node.remove();
  }
  for (const [key, fresh] of wanted) {
    const node = present.get(key);
    const place = unplaced.indexOf(node);
    // Moving an element takes its focus and its scroll position, so move what was before it.
    const passed = unplaced.slice(0, Math.max(place, 0)).filter(isElement);
    const isCheap = passed.length <= (isElement(fresh) ? 1 : 0) && !passed.some(hasFocus);
    const stays = place >= 0 && (isCheap || hasFocus(node));
    if (stays) unplaced.splice(0, place + 1);
    else {
      if (place >= 0) unplaced.splice(place, 1);
      parent.insertBefore(node ?? fresh, unplaced[0] ?? null);
    }
    if (node) morph(node, fresh);
  }
}

// Children without an id are told apart by their kind, and then by their order.
function childrenByKey(parent) {
  const [byKey, counts] = [new Map(), new Map()];
  for (const node of parent.childNodes) {
    if (isElement(node) && node.hasAttribute("data-local")) continue;
    const kind = isElement(node) ? kindOf(node) : node.nodeName;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    byKey.set(`${kind} ${counts.get(kind)}`, node);
  }
  return byKey;
}

// By attributes, since a form's inputs hide its properties of the same name, such as `id`.
function kindOf(element) {
  const value = element.matches("button, option, [type=checkbox]") && element.getAttribute("value");
  const style = element.matches("div, form, nav, p, section, span") && element.classList[0];
  const id = element.getAttribute("id");
  return [element.nodeName, ...(id ? [id] : [element.getAttribute("name"), value, style])].join();
}

function holdsInput(node) {
  if (!isElement(node)) return false;
  const fields = node.matches(FIELDS) ? [node] : [...node.querySelectorAll(FIELDS)];
  const isInUse = (field) => isEdited(field) || (hasFocus(field) && field.matches(TYPED_FIELDS));
  return fields.some(isInUse) || node.querySelector(".secret") !== null;
}

function isElement(node) {
  return node.nodeType === Node.ELEMENT_NODE;
}

function hasFocus(node) {
  return node.contains(document.activeElement);
}
