import pytest

from sqi.errors import InputError
from sqi.model.matching.requirements import AttributeNeed
from sqi.templates.prepare import prepare_job

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
name: Job
steps:
  - name: Render
    script: {actions: {onRun: {command: echo}}}
    hostRequirements:
      attributes:
        - name: attr.worker.tag.houdini
          anyOf: """
ITEM = "\n            - "
HOUDINI = "attr.worker.tag.houdini"


def needs(any_of):
    return prepare_job(f"{TEMPLATE}{any_of}\n", {}, "job.yaml").steps[0].requirements.attributes


def refusal(any_of):
    with pytest.raises(InputError) as caught:
        needs(any_of)
    return str(caught.value)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ('[">= 20.0, < 21", "==19.5"]', (">= 20.0, < 21", "==19.5")),
        ("[<21]", ("<21",)),
        (f"{ITEM}<21,>=20{ITEM}==18", ("<21,>=20", "==18")),
        ('[">=20.5.400,<=20.5"]', (">=20.5.400,<=20.5",)),
        ('["", 20.5, "~a", "a<b"]', ("", "20.5", "~a", "a<b")),
    ],
)
def test_a_sound_value_is_kept_as_typed(typed, expected):
    assert needs(typed) == (AttributeNeed(HOUDINI, expected),)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("=>20", "'>20' after = is not a version"),
        ("~=20", "does not start with >="),
        ("^20", "does not start with >="),
        ("\u226520", "does not start with >="),
        ("20.0,<21", "'20.0' does not start with >="),
        (">=20 <21", "'20 <21' after >= is not a version"),
        (">=", ">= has no version after it"),
        (">=20,", "a comma has nothing on one side"),
        ("==20.*", "'20.*' after == is not a version"),
        (">=21,<20", "no version meets every part"),
        ("==2024,==2025", "list alternatives separately"),
    ],
)
def test_a_bad_range_is_refused_with_place_cause_and_example(value, cause):
    message = refusal(f'["true", "{value}"]')
    assert message.startswith("job.yaml:9: steps[0].hostRequirements.attributes[0].anyOf[1]: ")
    assert cause in message
    assert '">=20' in message


def test_a_range_has_few_parts():
    assert "keep to 10" in refusal(f'["{",".join([">1"] * 11)}"]')


@pytest.mark.parametrize(
    "typed",
    [
        *("[>=20.0,<21]", "[<21,>=20]", "[==20,<20.5]", '[">=20",<21]', "[!=20]", "[!=20, a]"),
        *(ITEM + value for value in (">=20,<21", ">20", ">2", "!=20")),
    ],
)
def test_a_range_that_yaml_would_misread_must_be_quoted(typed):
    message = refusal(typed)
    assert message.startswith("job.yaml:10: " if "\n" in typed else "job.yaml:9: ")
    assert "put each whole version range in quotes" in message


def test_both_spellings_of_a_tag_must_hold_and_equal_ones_collapse():
    second = '["true"]\n        - {{name: {}, anyOf: ["{}"]}}'.format
    present = AttributeNeed(HOUDINI, ("true",))
    assert needs(second("attr.tag.houdini", "true")) == (present,)
    assert needs(second("attr.tag.houdini", ">20")) == (present, AttributeNeed(HOUDINI, (">20",)))
    assert "already required on line 8" in refusal(second(HOUDINI.upper(), ">20"))
