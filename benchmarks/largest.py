"""The largest templates, bodies and stored state that the limits allow."""

import json
from types import SimpleNamespace

from benchmarks import history
from benchmarks.rig import command_job
from sqi.model.usage.query import MOST_ROWS
from sqi.protocol.link import MAX_LOG_BYTES
from sqi.server.http.bodies import MAX_JSON_BYTES, MAX_TEMPLATE_BYTES
from sqi.templates.decode import MAX_STEPS
from tests.support.farm import job_template

WORKER_COUNT = 1000

_LOG_LINE = b"Fra:12 Mem:512.25M (Peak 640.00M) | Time:00:03.21 | Rendering 41 / 64 samples\n"
_SCRIPT = {"actions": {"onRun": {"command": "true"}}}


def step(number, frames=None, **more):
    if frames:
        frame = {"name": "Frame", "type": "INT", "range": frames}
        more["parameterSpace"] = {"taskParameterDefinitions": [frame]}
    return {"name": f"s{number}", "script": _SCRIPT, **more}


def steps(count, frames):
    return job_template(*(step(number, frames) for number in range(count)))


def chained():
    """The most steps, with as many dependencies as the limit on a file's values leaves."""
    each = 7
    needs = (
        [{"dependsOn": f"s{it}"} for it in range(max(0, n - each), n)] for n in range(MAX_STEPS)
    )
    return job_template(
        *(step(n, "1-500", **({"dependencies": it} if it else {})) for n, it in enumerate(needs))
    )


def varied():
    """The most steps, no two with equal requirements. Only YAML's aliases make room for them."""
    attributes = [{"name": f"attr.tag.absent{n}", "anyOf": ["true"]} for n in range(16)]
    needs = (
        {"amounts": [{"name": "amount.worker.memory", "min": 1 + n}], "attributes": "ALIAS"}
        for n in range(MAX_STEPS)
    )
    text = json.dumps(job_template(*(step(n, hostRequirements=it) for n, it in enumerate(needs))))
    text = text.replace('"ALIAS"', f"&a {json.dumps(attributes)}", 1).replace('"ALIAS"', "*a")
    return "".join(f"{key}: {value}\n" for key, value in _top_level(text))


def _top_level(text):
    head, _, rest = text.partition(', "steps": ')
    return [*json.loads(head + "}").items(), ("steps", rest.removesuffix("}"))]


def heavy():
    """Nearly the most bytes, which every step copies."""
    file = {"name": "Data", "type": "TEXT", "data": "x" * (MAX_TEMPLATE_BYTES - 2000)}
    script = {"actions": {"onEnter": {"command": "true"}}, "embeddedFiles": [file]}
    return steps(7, None) | {"jobEnvironments": [{"name": "Large", "script": script}]}


def many_keys(value):
    """A mapping that nearly fills a JSON body."""
    return {f"k{number}": value for number in range(MAX_JSON_BYTES // 16)}


def fill_database(farm):
    """Returns the ids of what it has stored."""
    with history.opened(farm) as database:
        [million] = history.add_finished_jobs(database, command_job(10**6), 1)
        ended = history.add_finished_jobs(database, steps(200, None), 1000)
        history.add_waiting_jobs(database, command_job(100, tag="absent"), 5000)
        history.add_waiting_jobs(database, command_job(100), 5000)
        waiting = history.add_waiting_jobs(database, steps(200, "1-100"), 50)
        history.add_usage(database, WORKER_COUNT, MOST_ROWS // WORKER_COUNT)
    log = farm.server_dir / "logs" / million[:2] / million / f"{million}-0.log"
    log.parent.mkdir(parents=True)
    log.write_bytes(_LOG_LINE * (MAX_LOG_BYTES // len(_LOG_LINE)))
    return SimpleNamespace(million=million, ended=ended, waiting=waiting)
