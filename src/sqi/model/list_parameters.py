"""How a value of one of OpenJD's list types is written."""

_EXAMPLES = {
    "LIST[STRING]": '["a", "b"]',
    "LIST[PATH]": '["/mnt/a", "/mnt/b"]',
    "LIST[INT]": "[1, 2]",
    "LIST[FLOAT]": "[0.5, 2]",
    "LIST[BOOL]": "[true, false]",
    "LIST[LIST[INT]]": "[[1, 2], [3]]",
}


def list_example(parameter_type: str) -> str:
    """Empty for a type that is no list."""
    return _EXAMPLES.get(parameter_type, "")
