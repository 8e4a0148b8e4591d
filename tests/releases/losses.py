"""Comparing what a release gave with what this version gives. Additions are no loss."""

import operator

# An entry named "limit NAME" restricts what a caller may do. It may go, but not come or tighten.
_IS_TIGHTER = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), operator.gt),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), operator.lt),
    "choices": lambda new, old: any(choice not in new for choice in old),
    "types": lambda new, old: any(kind not in old for kind in new),  # those of an answer
}
_SCHEMA_LIMITS = (*_IS_TIGHTER, "pattern", "format", "multipleOf", "maxProperties", "uniqueItems")


def losses(old, new, where=""):
    """A sentence for each thing that is gone, has changed or has become stricter."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [loss for key in old | new for loss in _entry_losses(old, new, key, where)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return losses(dict(enumerate(old)), dict(enumerate(new)), where)
    return [] if old == new else [f"{where} was {old!r:.300} and is {new!r:.300}"]


def _entry_losses(old, new, key, where):
    place = f"{where} > {key}" if where else str(key)
    if str(key).startswith("limit "):
        is_tighter = _IS_TIGHTER.get(key.removeprefix("limit "), operator.ne)
        if key in new and (key not in old or is_tighter(new[key], old[key])):
            return [f"{place} was {old.get(key)!r} and is {new[key]!r}"]
        return []
    if key not in new:
        return [f"{place} is gone"]
    if key in old:
        return losses(old[key], new[key], place)
    is_required = isinstance(new[key], dict) and new[key].get("limit required")
    return [f"{place} is new and required"] if is_required else []


def required(is_required):
    return {"limit required": True} if is_required else {}


def outline_openapi(description):
    """What a caller may rely on, in the form that `losses` compares."""
    schemas = description["components"]["schemas"]
    outline = {
        "schemas": {name: {} for name in schemas},  # generated clients name classes after them
        "security schemes": description["components"]["securitySchemes"],
    }
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            outline[f"{method.upper()} {path}"] = _outline_operation(operation, schemas)
    return outline


def _outline_operation(operation, schemas):
    def by_media_type(holder, outline):
        content = holder.get("content", {})
        return {kind: outline(it.get("schema", {}), schemas) for kind, it in content.items()}

    found = {"id": operation["operationId"], "tags": {tag: {} for tag in operation["tags"]}}
    if "security" in operation:
        found["limit choices"] = operation["security"]
    for it in operation.get("parameters", ()):
        accepted = outline_input(it["schema"], schemas)
        found[f"{it['in']} {it['name']}"] = accepted | required(it.get("required"))
    if body := operation.get("requestBody"):
        found["body"] = by_media_type(body, outline_input) | required(body.get("required"))
    for status, answer in operation["responses"].items():
        found[f"status {status}"] = by_media_type(answer, outline_output)
    return found


def outline_input(schema, schemas, within=()):
    """Of a JSON Schema for what a caller sends."""
    found = {"default": schema["default"]} if schema.get("default") is not None else {}
    for kind, part, inside in _alternatives(schema, schemas, within):
        entry = found[kind] = {f"limit {key}": part[key] for key in _SCHEMA_LIMITS if key in part}
        if choices := _choices(part):
            entry["limit choices"] = choices
        if part.get("additionalProperties") is False:
            entry["limit known fields only"] = True
        for name, child, is_required in _children(part):
            entry[name] = outline_input(child, schemas, inside) | required(is_required)
    return found


def outline_output(schema, schemas, within=()):
    """Of a JSON Schema for what a caller receives."""
    alternatives = list(_alternatives(schema, schemas, within))
    found = {"limit types": sorted({part.get("type", "any") for _, part, _ in alternatives})}
    for kind, part, inside in alternatives:
        entry = {f"value {choice}": {} for choice in _choices(part)}
        entry |= {"format": part["format"]} if "format" in part else {}
        for name, child, is_required in _children(part):
            presence = {"guarantee of presence": True} if is_required else {}
            entry[name] = outline_output(child, schemas, inside) | presence
        if kind != "null":
            found[kind] = entry
    return found


def _alternatives(schema, schemas, within):
    """Each with its kind, and the names of the schemas around it, which end a recursion."""
    if "$ref" in schema:
        if (name := schema["$ref"].rpartition("/")[2]) not in within:
            yield from _alternatives(schemas[name], schemas, (*within, name))
    elif parts := schema.get("anyOf") or schema.get("oneOf"):
        for part in parts:
            yield from _alternatives(part, schemas, within)
    else:
        tags = _choices(schema.get("properties", {}).get("type", {}))
        yield tags[0] if len(tags) == 1 else schema.get("type", "any"), schema, within


def _choices(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _children(schema):
    for name, child in schema.get("properties", {}).items():
        yield f"field {name}", child, name in schema.get("required", ())
    for key, name in (("items", "items"), ("additionalProperties", "values")):
        if isinstance(schema.get(key), dict):
            yield name, schema[key], False
