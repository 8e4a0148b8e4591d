"""Plain openjd-model is the judge of what other systems accept."""

import pytest

from sqi.model.plan import TemplateText
from sqi.templates.checking import check_environments, check_job
from sqi.templates.library import model

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
name: Job
parameterDefinitions: [{name: Release, type: STRING, default: "22.04"}]
steps:
  - name: Render
    script: {actions: {onRun: {command: echo}}}
    hostRequirements:
      KIND: [ENTRY]
"""


def template(entry):
    kind = "amounts" if "min:" in entry else "attributes"
    return TEMPLATE.replace("KIND", kind).replace("ENTRY", f"{{name: {entry}}}")


def is_portable(text):
    try:
        document = model.document_string_to_object(
            document=text, document_type=model.DocumentType.YAML
        )
        decoded = model.decode_job_template(template=document)
        model.create_job(job_template=decoded, job_parameter_values={})
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(
    ("entry", "ours", "portable"),
    [
        ('attr.worker.tag.maya, anyOf: ["true"]', "attr.worker.tag.maya", "attr.tag.maya"),
        ("amount.worker.usagepool.x, min: 1", "amount.worker.usagepool.x", "amount.usagepool.x"),
        ("attr.worker.os.family, anyOf: [linux, darwin]", "darwin", "macos"),
        ("attr.worker.cpu.arch, anyOf: [amd64]", "amd64", "x86_64"),
        ("attr.worker.cpu.arch, allOf: [aarch64]", "aarch64", "arm64"),
        ("attr.tag.maya, anyOf: [true]", "true", '"true"'),
        ("attr.tag.maya, anyOf: [yes]", "yes", '"yes"'),
    ],
)
def test_the_spelling_that_is_offered_is_portable(entry, ours, portable):
    text = template(entry)
    (warning,) = check_job(text, {}, "job.yaml").warnings
    assert warning.startswith("job.yaml:8: ")
    assert warning.endswith(f"; write {portable}")
    assert not is_portable(text)
    assert is_portable(text.replace(ours, portable))
    assert check_job(text.replace(ours, portable), {}, "job.yaml").warnings == ()


@pytest.mark.parametrize(
    "entry",
    [
        "attr.worker.os.version, anyOf: [jammy]",
        "attr.worker.computelocation, anyOf: [london]",
        "attr.worker.tag.houdini-20.5, anyOf: [a]",
        "attr.custom.3d, anyOf: [a]",
        'attr.custom.x, anyOf: ["2025"]',
        'attr.custom.x, anyOf: [""]',
        'attr.custom.x, anyOf: [">=20,<21"]',
        'attr.custom.x, anyOf: ["{{Param.Release}}"]',
        'attr.custom.x, anyOf: ["v{{Param.Release}}"]',
        "attr.custom.x, anyOf: [a-b_c]",
        "attr.worker.os.family, allOf: [linux, macos]",
        "attr.worker.os.family, anyOf: [Linux]",
        "attr.worker.os.family, anyOf: [freebsd]",
        "ATTR.Worker.OS.family, anyOf: [linux]",
        "studio:attr.worker.x, anyOf: [a]",
        "amount.worker.tag.x, min: 1",
        "amount.worker.vcpu, min: 0.5",
        "amount.custom.x, min: 0",
    ],
)
def test_it_warns_exactly_when_the_library_refuses(entry):
    text = template(entry)
    assert bool(check_job(text, {}, "job.yaml").warnings) == (not is_portable(text))


def test_a_bare_word_outside_the_requirements_is_found_too():
    text = template("attr.tag.x, anyOf: [a]").replace("echo", "echo, args: [on]")
    (warning,) = check_job(text, {}, "job.yaml").warnings
    assert warning.startswith("job.yaml:6: ")
    assert 'quotes: "on"' in warning
    assert not is_portable(text)


def test_a_stand_in_is_not_warned_about():
    text = template('attr.tag.x, anyOf: ["{{Param.Release}}"]').replace(', default: "22.04"', "")
    assert check_job(text, {}, "job.yaml").warnings == ()


def with_path_default(default):
    definition = f"type: PATH, default: '{default}'"
    return template("attr.tag.x, anyOf: [a]").replace('type: STRING, default: "22.04"', definition)


@pytest.mark.parametrize(
    "default", ["/mnt/a", "..", "../a", "./../a", "a/../../b", "a/../b", "..a", ".", "", "s3://b/a"]
)
def test_it_warns_of_the_path_defaults_that_the_library_refuses(default, tmp_path):
    text = with_path_default(default)
    document = model.document_string_to_object(document=text, document_type=model.DocumentType.YAML)
    try:
        model.preprocess_job_parameters(
            job_template=model.decode_job_template(template=document),
            job_parameter_values={},
            job_template_dir=tmp_path,
            current_working_dir=tmp_path,
        )
        expected = []
    except ValueError:
        expected = ["job.yaml:3"]
    assert [it.partition(": ")[0] for it in check_job(text, {}, "job.yaml").warnings] == expected


@pytest.mark.parametrize("default", [r"Z:\a", "Z:/a", r"\\host\share", r"a\..\..\b"])
def test_it_warns_of_the_path_defaults_that_windows_refuses(default):
    (warning,) = check_job(with_path_default(default), {}, "job.yaml").warnings
    assert "a PATH default that is absolute or leaves the template's folder" in warning


def test_an_environments_path_default_is_warned_about_too():
    text = """\
specificationVersion: environment-2023-09
parameterDefinitions: [{name: Cache, type: PATH, default: /cache}]
environment: {name: Cache, variables: {CACHE: "{{Param.Cache}}"}}
"""
    (warning,) = check_environments([TemplateText(source="env.yaml", template=text)], {}).warnings
    assert warning.startswith("env.yaml:2: ")
