"""Each small parser reads back what was written, and refuses the rest with a message."""

import json
import re
from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.manual import read_tag_entries
from sqi.capabilities.probes.system import probe_os_version
from sqi.documents import DocumentError, Scalar, decode_text, parse_document, values
from sqi.errors import InputError, NotFoundError
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import TaskKey, parse_task_id
from sqi.server.http.listening import open_port
from sqi.templates.parameters import describe_template
from sqi.templates.prepare import prepare_job

WORDS = st.from_regex(r"[a-zé0-9][a-zé0-9._]{0,8}", fullmatch=True)
NEAR_MISSES = st.text("0123456789.-+_eE,:~/ dhms\n\0٣²") | st.text()


def typed(text):
    return Scalar("file", 1, text, quoted=True)


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff\0"))),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
)
def test_lines_survive_any_marked_encoding_and_line_end(lines, end, encoding):
    assert decode_text(f"\ufeff{end.join(lines)}".encode(encoding), "file") == "\n".join(lines)


@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"]), st.binary())
def test_any_bytes_are_text_or_refused_with_a_line(mark, raw):
    try:
        outcome = "\r" not in decode_text(mark + raw, "file")
    except DocumentError as error:
        outcome = re.match(r"file:\d+: .*save the file as UTF-8", str(error))
    assert outcome


@given(st.lists(st.integers(0, 9999), min_size=5, max_size=5), st.sampled_from(["", " "]))
def test_a_duration_is_the_sum_of_its_parts(counts, space):
    days, hours, minutes, seconds, milliseconds = counts
    text = space.join(map("{}{}".format, counts, ["d", "h", "m", "s", "ms"]))
    assert values.as_duration(typed(text), "wait") == timedelta(
        days=days, hours=hours, minutes=minutes, seconds=seconds, milliseconds=milliseconds
    )


@given(st.integers(1 - 10**18, 10**18 - 1), st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_read_back(whole, fraction):
    assert values.as_integer(typed(f" {whole:05} "), "count") == whole
    assert values.as_number(typed(repr(fraction)), "amount") == fraction


@pytest.mark.parametrize(
    "read",
    [
        values.as_boolean,
        values.as_duration,
        values.as_integer,
        values.as_number,
        values.as_path,
        values.as_texts,
        read_tag_entries,
    ],
)
@given(NEAR_MISSES)
def test_any_value_is_read_or_refused_with_its_place(read, text):
    try:
        outcome = read(typed(text), "name") is not None
    except DocumentError as error:
        outcome = str(error).startswith("file:1: name: ")
    assert outcome


@given(st.dictionaries(WORDS, WORDS, min_size=1))
def test_every_way_to_list_tags_gives_the_same_entries(tags):
    entries = tuple(f"{key}={value}" for key, value in tags.items())
    for text in (
        ", ".join(entries),
        json.dumps(entries),
        "\n".join(f"- {entry}  " for entry in entries),
        "\r\n".join(f"- {key}: {value}" for key, value in tags.items()),
        "\n".join(f"{key}: {value}" for key, value in tags.items()),
    ):
        assert read_tag_entries(parse_document(text, "file"), "tags") == entries


@given(st.sets(st.integers(0, 40) | st.integers(0, 10**12)))
def test_an_index_set_reads_back(indices):
    assert list(IndexSet.parse(str(IndexSet.of(*indices)))) == sorted(indices)


@given(st.uuids(), st.integers(0, 10**9 - 1), st.integers(0, 10**12 - 1))
def test_a_task_id_reads_back(job_id, step_order, task_index):
    key = TaskKey(str(job_id), step_order, task_index)
    assert parse_task_id(str(key)) == key


@given(st.lists(NEAR_MISSES | st.integers().map(str), max_size=4).map(".".join))
def test_any_task_id_is_found_in_its_text_or_refused(text):
    try:
        key = parse_task_id(text)
    except NotFoundError:
        return
    job_id, step_order, task_index = text.split(".")
    assert key == (job_id, int(step_order), int(task_index))
    assert min(key.step_order, key.task_index) >= 0


@pytest.fixture(scope="module")
def os_version_in(tmp_path_factory):
    root = tmp_path_factory.mktemp("image")
    (root / "etc").mkdir()

    def read(raw):
        (root / "etc" / "os-release").write_bytes(raw)
        return probe_os_version(ImageHost(root, "linux", {})).value

    return read


@given(WORDS, st.sampled_from(["", '"', "'"]), st.sampled_from(["\n", "\r\n"]), st.randoms())
def test_os_release_gives_its_version_wherever_it_stands(
    os_version_in, version, quote, end, random
):
    lines = [f"VERSION_ID={quote}{version}{quote}", "#VERSION_ID=0", "", 'VERSION="x"', "ID=y"]
    random.shuffle(lines)
    assert os_version_in(end.join(lines).encode()) == version


@given(st.binary() | st.text("\"'\\ #=$a\n").map(str.encode))
def test_any_os_release_gives_one_line(os_version_in, raw):
    assert "\n" not in os_version_in(b"VERSION_ID=" + raw)


@given(NEAR_MISSES.filter(lambda port: ":" not in port and not re.fullmatch("[0-9]+", port)))
@example("65536")
def test_a_listen_address_without_a_port_is_refused(port):
    with pytest.raises(InputError, match="is not HOST:PORT"):
        open_port(f"127.0.0.1:{port}")


def with_parameter(**definition):
    return json.dumps(
        {
            "specificationVersion": "jobtemplate-2023-09",
            "extensions": ["EXPR"],
            "name": "Job",
            "parameterDefinitions": [{"name": "Value", **definition}],
            "steps": [{"name": "Work", "script": {"actions": {"onRun": {"command": "echo"}}}}],
        }
    )


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\\")))
def test_a_text_parameter_is_kept_as_typed(text):
    (summary,) = describe_template(with_parameter(type="STRING", default=text)).parameters
    assert summary.default == text
    assert prepare_job(with_parameter(type="STRING"), {"Value": text}).parameters == {"Value": text}


@given(
    st.sampled_from(["INT", "FLOAT", "BOOL", "PATH", "RANGE_EXPR", "LIST[INT]", "LIST[FLOAT]"]),
    NEAR_MISSES | st.integers().map(str) | st.lists(st.integers() | st.floats()).map(json.dumps),
)
@example("INT", "9" * 5000)
@example("FLOAT", "1e999999999")
@example("RANGE_EXPR", "1-" + "9" * 30)
@example("LIST[INT]", "[" * 100_000)
@example("LIST[INT]", f"[{10**30}]")
def test_any_parameter_value_is_taken_or_refused_by_name(kind, text):
    try:
        outcome = "Value" in prepare_job(with_parameter(type=kind), {"Value": text}).parameters
    except InputError as error:
        outcome = "parameter Value cannot be" in str(error) or pytest.fail(str(error))
    assert outcome
