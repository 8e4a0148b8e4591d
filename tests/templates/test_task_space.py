import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqi.errors import InputError
from sqi.model.plan import Parameter
from sqi.model.task_space import TaskSpace, parameter_text
from sqi.templates.library import model
from sqi.templates.tasks import MAX_TASKS_PER_JOB
from tests.support.template_samples import job_document, prepared


def document_of(definitions, combination=None):
    space = {"taskParameterDefinitions": definitions}
    if combination:
        space["combination"] = combination
    return job_document({"parameterSpace": space}, extensions=["TASK_CHUNKING"])


def chunked(frames, size, constraint="CONTIGUOUS", **more):
    chunks = {"defaultTaskCount": size, "rangeConstraint": constraint, **more}
    return {"name": "Frame", "type": "CHUNK[INT]", "range": frames, "chunks": chunks}


def stored_space(document):
    space = prepared(document).steps[0].tasks
    stored = msgspec.json.decode(msgspec.json.encode(space), type=TaskSpace)
    assert stored == space
    return stored


def frames_of(definition):
    space = stored_space(document_of([definition]))
    return [space.parameters(index)["Frame"].value for index in range(space.count)]


def assert_equals_the_library(document):
    template = model.decode_job_template(template=document, supported_extensions=["TASK_CHUNKING"])
    step = model.create_job(job_template=template, job_parameter_values={}).steps[0]
    expected = [
        {name: Parameter(value.type.value, value.value) for name, value in task.items()}
        for task in model.StepParameterSpaceIterator(space=step.parameterSpace)
    ]
    space = stored_space(document)
    assert [space.parameters(index) for index in range(space.count)] == expected


@st.composite
def range_expressions(draw):
    """Shuffled parts, some descending, with gaps small enough for neighbours to join."""
    parts, first = [], draw(st.integers(-15, 5))
    for _ in range(draw(st.integers(1, 5))):
        step = draw(st.integers(1, 3))
        last = first + step * draw(st.integers(0, 12))
        spellings = [f"{first}-{last}:{step}", f"{last}-{first}:-{step}"]
        parts.append(str(first) if first == last else draw(st.sampled_from(spellings)))
        first = last + draw(st.integers(1, 3))
    return ",".join(draw(st.permutations(parts)))


integer_ranges = range_expressions() | st.lists(st.integers(-3, 9), min_size=1, max_size=15)
chunked_definitions = st.builds(
    chunked, integer_ranges, st.integers(1, 25), st.sampled_from(["CONTIGUOUS", "NONCONTIGUOUS"])
)


@st.composite
def parameter_spaces(draw):
    definitions = []

    def expression(count, depth):
        """A combination of new parameters that has `count` tasks."""
        shape = draw(st.sampled_from(["name", "product", "association"])) if depth else "name"
        if shape == "association":
            members = [expression(count, depth - 1) for _ in range(draw(st.integers(2, 3)))]
            return f"({', '.join(members)})"
        if shape == "product":
            left = draw(st.sampled_from([n for n in range(1, count + 1) if count % n == 0]))
            return f"{expression(left, depth - 1)} * {expression(count // left, depth - 1)}"
        kind, values = draw(
            st.sampled_from(
                [
                    ("INT", f"{2 * count}-1:-2"),
                    ("INT", [f"0{n}" for n in range(count)]),
                    ("FLOAT", [n + 0.5 if n % 2 else f"{n}.10" for n in range(count)]),
                    ("STRING", [f"é {n}" for n in range(count)]),
                    ("PATH", [f"/shots/{n}" for n in range(count)]),
                ]
            )
        )
        definitions.append({"name": f"P{len(definitions)}", "type": kind, "range": values})
        return definitions[-1]["name"]

    factors = [expression(draw(st.sampled_from([1, 2, 4, 6])), depth=2)]
    if draw(st.booleans()):
        definitions.append(chunked("1-7,9", 3))
        factors.append("Frame")
    combination = " * ".join(draw(st.permutations(factors)))
    return document_of(definitions, None if "(" not in combination else combination)


@settings(max_examples=250)
@given(chunked_definitions)
def test_chunks_equal_the_librarys(definition):
    assert_equals_the_library(document_of([definition]))


@given(integer_ranges)
def test_ranges_equal_the_librarys(frames):
    assert_equals_the_library(document_of([{"name": "Frame", "type": "INT", "range": frames}]))


@given(parameter_spaces())
def test_products_and_associations_equal_the_librarys(document):
    assert_equals_the_library(document)


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (chunked("1-25", 10), ["1-9", "10-17", "18-25"]),
        (chunked("1-25", 10, targetRuntimeSeconds=0), ["1-9", "10-17", "18-25"]),
        (chunked("1-3", 10, targetRuntimeSeconds=60), ["1-1", "2-2", "3-3"]),
        (chunked("1-5:2,6-7", 4), ["1-1", "3-3", "5-7"]),
        (chunked("1-9:2,20", 3, "NONCONTIGUOUS"), ["1-5:2", "7,9,20"]),
        ({"name": "Frame", "type": "INT", "range": "10,1-3"}, ["1", "2", "3", "10"]),
    ],
)
def test_the_order_that_stored_jobs_rely_on(definition, expected):
    assert frames_of(definition) == expected


def test_a_step_without_a_parameter_space_has_one_task():
    space = stored_space(job_document())
    assert (space.count, space.parameters(0)) == (1, {})
    for index in (-1, 1):
        with pytest.raises(IndexError):
            space.parameters(index)


@pytest.mark.parametrize(
    ("definition", "count", "last"),
    [
        (chunked("1-1000000000", 10), 10**8, "999999991-1000000000"),
        (chunked("1-1999999:2", 10), 10**6, "1999999-1999999"),
        (chunked("1-1999999999:2", 10**9, "NONCONTIGUOUS"), 1, "1-1999999999:2"),
    ],
)
def test_huge_chunked_ranges_are_never_listed(definition, count, last):
    frames_of(chunked("1-10", 2))  # warms the library's caches
    tracemalloc.start()
    try:
        space = stored_space(document_of([definition]))
        assert (space.count, space.parameters(count - 1)["Frame"].value) == (count, last)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000
    assert len(msgspec.json.encode(space)) < 300


@pytest.mark.parametrize(
    "lengths", [[MAX_TASKS_PER_JOB + 1], [10**30], [10**5, 10**5], [10**18] * 16]
)
def test_too_many_tasks_are_refused(lengths):
    definitions = [
        {"name": f"P{index}", "type": "INT", "range": f"1-{length}"}
        for index, length in enumerate(lengths)
    ]
    with pytest.raises(InputError, match="more than 100,000,000 tasks"):
        prepared(document_of(definitions))


def test_the_task_limit_counts_all_steps_together():
    document = document_of([{"name": "Frame", "type": "INT", "range": "1-60000000"}])
    document["steps"].append({**document["steps"][0], "name": "Again"})
    with pytest.raises(InputError, match=r"steps\[1\].*more than 100,000,000 tasks"):
        prepared(document)


def test_parameter_text_is_what_a_user_would_type():
    assert parameter_text(Parameter("FLOAT", "22.10")) == "22.10"
    assert parameter_text(Parameter("BOOL", True)) == "true"
    assert parameter_text(Parameter("LIST[STRING]", ["é", "b"])) == '["é", "b"]'
