// What the user has put into a field, as opposed to what the server sent.

export const FIELDS = "input:not([type=hidden]), select, textarea";

export function valueOf(field) {
  return field.type === "checkbox" ? field.checked : field.value;
}

export function defaultOf(field) {
  if (field.type === "checkbox") return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
}

export function setValue(field, value) {
  // Setting an equal text would still move the caret.
  if (valueOf(field) !== value) field[field.type === "checkbox" ? "checked" : "value"] = value;
}

export function isEdited(field) {
  return valueOf(field) !== defaultOf(field);
}

export function unfold(field) {
  field.closest("details")?.toggleAttribute("open", true);
}

// From now on the field follows the server again.
export function markSaved(field) {
  if (field.type === "checkbox") field.defaultChecked = field.checked;
  else if (!field.options) field.defaultValue = field.value;
  else for (const option of field.options) option.defaultSelected = option.selected;
}
