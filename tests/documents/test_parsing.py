import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sqi.documents import DocumentError, decode_text, parse_document, read_document

SAMPLE = "name: Café\nscript: |\n  echo one\n  echo two\nframes: [1, 2]\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encoding_and_line_ends_do_not_change_the_result(tmp_path, encoding, line_end):
    path = tmp_path / "my job.yaml"
    path.write_bytes(SAMPLE.rstrip().replace("\n", line_end).encode(encoding))
    document = read_document(path)
    assert document.plain() == {"name": "Café", "script": "echo one\necho two\n", "frames": [1, 2]}
    assert document.entries["frames"].place == f"{path}:5"


def test_legacy_encoding_is_refused_with_its_line():
    with pytest.raises(DocumentError, match=r"^f:2: .*save the file as UTF-8"):
        decode_text("a: 1\nb: é\n".encode("cp1252"), "f")


def test_a_replacement_character_in_the_text_is_not_taken_for_the_fault():
    with pytest.raises(DocumentError, match=r"^f:3: "):
        decode_text("a: \ufffd\rb: 1\r\n".encode() + b"c: \xe9\n", "f")


def test_utf_16_that_is_cut_short_is_named():
    with pytest.raises(DocumentError, match="UTF-16 that is cut short"):
        decode_text(SAMPLE.encode("utf-16")[:-1], "f")


def test_missing_file_is_named(tmp_path):
    with pytest.raises(DocumentError, match=r"gone\.yaml: cannot read the file: No such file"):
        read_document(tmp_path / "gone.yaml")


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[(text, text) for text in ("on", "no", "1:10", "2024-01-02", "1_000")],
        *[("22.10", 22.1), ("010", 10), ("0x1f", 31), ("1e3", 1000.0)],
        *[("true", True), ("False", False), ("~", None)],
    ],
)
def test_scalars_follow_the_core_schema_and_keep_their_text(typed, value):
    scalar = parse_document(f"key: {typed}", "f").entries["key"]
    assert (scalar.text, scalar.value, type(scalar.value)) == (typed, value, type(value))


def test_quotes_and_the_str_tag_make_text():
    assert parse_document("['1', \"true\", !!str 2, '']", "f").plain() == ["1", "true", "2", ""]


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"
    assert parse_document(text, "f").plain()["c"] == {"x": 3, "y": 1, "z": 2}


@pytest.mark.parametrize(
    "value",
    [
        "a\nb",
        "for x in y:\n\tprint(x)",
        "if n==N:\n    pass",
        "Option A:\nnext",
        "C:\\temp\\new",
        "\\\\server\\share\\new",
        "\u201cquoted\u201d",
    ],
)
def test_deliberate_escapes_in_double_quotes_work(value):
    assert parse_document(f"key: {json.dumps(value)}", "f").plain() == {"key": value}


def test_prose_may_hold_curly_quotes():
    text = "\u201cFinal\u201d render, the artist\u2019s own"
    assert parse_document(f"key: {text}", "f").plain() == {"key": text}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, "'a' is repeated (first on line 1)"),
        ('{\n"a": 1,\n"a": 2}', 3, "'a' is repeated"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\n  b: 1\n\tc: 2", 3, "tab"),
        ("a: 1\nb: \u201ctrue\u201d", 2, "curly quotes"),
        ("a: [\u2018x, y\u2019]", 1, "curly quotes"),
        ("a:\n\u00a0\u00a0b: 1", 2, "U+00A0"),
        ("a:\n  b:\u00a01\n  # note\n  c: 2", 2, "U+00A0"),
        ("```yaml\na: 1\n```", 1, "code fence"),
        ("a: 1\nb:\u00a02\nc: 3", 2, "no-break or invisible space"),
        ('a: "open\u201d\nb: 1', 1, "never closed"),
        ("a: the artist\u2019s note: x", 1, "quote a value that holds ': '"),
        ('é: 😀\nb: "C:\\temp\\new"', 2, "single quotes"),
        ('{"a":\n"C:\\temp\\new"}', 2, "double each backslash"),
        ('a: "C:\\Users\\me"', 1, "single quotes"),
        ('a: "\\\\server\\renders"', 1, "single quotes"),
        ('a: "tool=D:\\apps"', 1, "single quotes"),
        ('a: "HKLM\\Nuke"', 1, "single quotes"),
        ('a: "[0-9]\\.x"', 1, "single quotes"),
        ('a: 1\nb: "open\nc: 2\n', 2, "never closed"),
        ("a: 1\n---\nb: 2", 3, "second document"),
        ("a: {{Param.X}}", 1, "quote a value"),
        ("a: !!python/object:os.system x", 1, "tags are not supported"),
        ("a: &a [*a]", 1, "no finished anchor"),
        ("a: 1\nb: \x00", 2, "U+0000"),
        ('["\\ud83d"]', 1, "surrogate"),
    ],
)
def test_faults_name_their_line_and_cause(text, line, cause):
    with pytest.raises(DocumentError) as raised:
        parse_document(text, "f")
    assert str(raised.value).startswith(f"f:{line}: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize("depth", [65, 100_000])
def test_deep_nesting_is_refused(depth):
    for text in ("[" * depth + "]" * depth, "- " * depth + "x"):
        with pytest.raises(DocumentError, match=r"nested more than .*; flatten it"):
            parse_document(text, "f")


@pytest.mark.parametrize(("width", "cause"), [(9, "aliases expand"), (1, "nested more than")])
def test_aliases_cannot_get_round_the_limits(width, cause):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, 100)]
    with pytest.raises(DocumentError, match=cause):
        parse_document("\n".join(["a0: &a0 x", *lines]), "f")


def documents(text):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text
    values = st.recursive(
        leaves.filter(lambda leaf: leaf not in (float("inf"), float("-inf"))),
        lambda inner: st.lists(inner) | st.dictionaries(text, inner),
        max_leaves=8,
    )
    return st.dictionaries(text, values, max_size=4)


@given(documents(st.text(st.characters(codec="utf-8", exclude_characters=":"))), st.booleans())
def test_json_reads_back_as_it_was_written(data, ascii_only):
    text = json.dumps(data, indent="\t", ensure_ascii=ascii_only)
    assert parse_document(text, "f").plain() == data


@given(documents(st.text("ab \n#'é-")))
def test_yaml_reads_back_as_it_was_written(data):
    assert parse_document(yaml.safe_dump(data, allow_unicode=True), "f").plain() == data


@given(st.text("a1 \n\t:-,[]{}&*!|>'\"\\#%?<\u201c\x85\u2028"))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        place = parse_document(text, "f").place
    except DocumentError as error:
        place = str(error)
    assert place.startswith("f:")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wide_encoding_without_its_mark_is_named(encoding):
    with pytest.raises(DocumentError, match=r"^f:1: .*UTF-16 .*without a byte-order mark"):
        decode_text(SAMPLE.encode(encoding), "f")
