"""A form that is filled in with a job's values, and what the user has changed in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqi.errors import BadRequestError, SqiError
from sqi.model.job_options import OPTIONS, JobOptions, JobPatch
from sqi.model.parameter_errors import ParameterError
from sqi.protocol import api
from sqi.protocol.catalog import Queue
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, jobs
from sqi.server.service.submitting import resubmit
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import Form
from sqi.server.web.pages.jobs import queue_names
from sqi.server.web.pages.option_fields import advice_at_own_field, option_texts, read_options
from sqi.server.web.pages.parameter_fields import ParameterField, as_posted, in_groups
from sqi.server.web.pages.submit_form import output_paths, queue_fields, refuse_relative_outputs

_INPUTS_BY_API_NAME = {"name": "name", "queue_id": "queue", "add_frames": "add_frames"}


@dataclass(frozen=True)
class JobForm:
    job: api.JobDetail
    fields: Sequence[ParameterField]  # with the template's defaults
    # The queues of the job's farm, with the parameters that a move to each would add.
    queues: Sequence[tuple[Queue, Sequence[ParameterField]]]

    @classmethod
    async def load(cls, backend: BackendDep, job_id: str) -> "JobForm":
        job = await jobs.get_job(backend, job_id)
        parameters = await resubmit.describe_job_template(backend, job.id)
        fields = [ParameterField(it) for it in parameters]
        queues = [it for it in await catalog.queues.all(backend) if it.farm_id == job.farm_id]
        return cls(job, fields, [(it, await queue_fields(it, fields)) for it in queues])

    def present_texts(self) -> dict[str, str]:
        """What a browser sends for each field that is left alone."""
        texts = option_texts(self._options) | {"name": self.job.name, "queue": self.job.queue_id}
        for field in (*self._filled_fields(), *(it for _, added in self.queues for it in added)):
            text = field.default_text or ""
            is_unticked = field.control == "checkbox" and text != field.choices[1]
            texts[field.input_name] = field.choices[0] if is_unticked else text
        return texts

    async def page_values(self, backend: BackendDep) -> dict[str, Any]:
        return {
            "job": self.job,
            "groups": in_groups(self._filled_fields()),
            "queues": [(queue, in_groups(added)) for queue, added in self.queues],
            "queue_names": await queue_names(backend),
        }

    async def read_changes(
        self, backend: BackendDep, posted: Form, earlier: Mapping[str, str]
    ) -> JobPatch:
        """Only the fields whose texts differ from `earlier`. An emptied option is unset."""
        typed = posted.starting_with("")
        if typed.keys().isdisjoint([*self.present_texts(), "add_frames"]):
            raise BadRequestError("the form has none of the job's fields; reload the page")
        changed = {
            name: text
            for name, text in typed.items()
            if name not in earlier or not _is_same(name, text, earlier[name])
        }
        if "name" in changed and not posted.text("name"):
            raise FieldError({"name": "write a name"})
        if "queue" in changed and posted.text("queue") not in (it.id for it, _ in self.queues):
            raise FieldError({"queue": "this queue no longer exists; choose another"})
        names = [it.name for it in OPTIONS if it.name in changed]
        options = await read_options(backend, posted, names, self._options)
        fields = [it for it in self._fields_in(posted) if it.input_name in changed]
        values = {it.parameter.name: _value_of(it, changed[it.input_name]) for it in fields}
        refuse_relative_outputs(output_paths(fields, values))
        return JobPatch(
            options=options,
            unset=tuple(it for it in names if it not in options),
            name=posted.text("name") if "name" in changed else None,
            queue_id=posted.text("queue") if "queue" in changed else None,
            parameters=values,
            add_frames=posted.text("add_frames") or None,
        )

    def advice_by_input(self, posted: Form, error: SqiError) -> dict[str, str]:
        """Empty unless all that is wrong can be mended in this form."""
        if not isinstance(error, ParameterError):
            return advice_at_own_field(error, _INPUTS_BY_API_NAME)
        shown = (it for it in self._fields_in(posted) if it.control != "hidden")
        inputs, found = (
            {it.parameter.name: it.input_name for it in shown},
            error.advice_by_parameter,
        )
        return {inputs[it]: found[it] for it in found} if found.keys() <= inputs.keys() else {}

    @property
    def _options(self) -> JobOptions:
        return JobOptions.from_fields(vars(self.job))

    def _filled_fields(self) -> list[ParameterField]:
        values = self.job.parameters
        return [
            ParameterField(replace(it, default=values.get(it.name, it.default)))
            for it in (field.parameter for field in self.fields)
        ]

    def _fields_in(self, posted: Form) -> list[ParameterField]:
        queue_id = posted.text("queue") or self.job.queue_id
        added = (it for queue, fields in self.queues if queue.id == queue_id for it in fields)
        return [*self.fields, *added]


def _value_of(field: ParameterField, posted: str) -> str:
    """An emptied number or list goes back to the template's default, if it has one."""
    value = field.value_of(posted)
    return (field.parameter.default or "") if value is None else value


def _is_same(name: str, posted: str, shown: str) -> bool:
    """Only a parameter's field can have several lines. Any other drops the breaks it is given."""
    shown = as_posted(shown)
    return as_posted(posted) == (shown if "." in name else shown.replace("\n", ""))
