"""Small job templates for tests."""

import json

from sqi.templates.prepare import prepare_job

SCRIPT = {"actions": {"onRun": {"command": "echo"}}}


def job_document(step=None, **top_level):
    return {
        "specificationVersion": "jobtemplate-2023-09",
        "name": "Job",
        "steps": [{"name": "Render", "script": SCRIPT, **(step or {})}],
        **top_level,
    }


def prepared(document, **values):
    return prepare_job(json.dumps(document), values)
