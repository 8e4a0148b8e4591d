"""Reading the Submit form, and finding the fields that a refusal is about."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqi.errors import NotFoundError, SqiError
from sqi.model.job_options import JobOptions
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.output_paths import is_output, is_relative, unquoted
from sqi.model.parameter_errors import ParameterError
from sqi.protocol.catalog import Product, Queue
from sqi.protocol.scenes import LONGEST_PATH
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog
from sqi.server.service.submitting import products, scenes
from sqi.server.service.submitting.queue_parameters import get_queue_parameters
from sqi.server.service.submitting.submission import Submission
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import Form
from sqi.server.web.pages.option_fields import advice_at_own_field, read_options
from sqi.server.web.pages.parameter_fields import ParameterField, as_posted
from sqi.server.web.wording import OPTION_LABELS

_MOVIE_PARAMETER = "MovieFile"  # what the field Movie becomes in a scene's job
_OWN_LABELS = {"name": "Job name", "queue": "Queue", "movie": "Movie"}


def idempotency_key_of(posted: Form) -> str | None:
    """`after` is a job that this form has made, if the user knows it and wants another."""
    key = posted.text("key")
    return key + posted.text("after") if key else None


async def product_fields(backend: BackendDep, product: Product) -> list[ParameterField]:
    return [ParameterField(it) for it in await products.get_parameters(backend, product.name)]


async def queue_fields(queue: Queue, shown: Iterable[ParameterField]) -> list[ParameterField]:
    """For those of the queue's parameters that the product does not define too."""
    taken = {it.parameter.name for it in shown}
    return [
        ParameterField(it, f"queue.{queue.id}.")
        for it in await get_queue_parameters(queue)
        if it.name not in taken
    ]


def output_paths(fields: Iterable[ParameterField], values: Mapping[str, str]) -> dict[str, str]:
    """By the names of their inputs."""
    return {
        field.input_name: values.get(it.name, it.default or "")
        for field in fields
        if (it := field.parameter).type == "PATH" and is_output(it.name, it.data_flow)
        # The user cannot mend a path that is not typed, so the job gets a warning instead.
        if field.control in ("line", "lines")
    }


def refuse_relative_outputs(paths: Mapping[str, str], *, is_scene: bool = False) -> None:
    beside = ", or start it with // for the scene's folder" if is_scene else ""
    advice = {
        name: f"{path[:300]!r} is not a full path, so the results would be removed with the "
        "task's own folder. Write it from the root of shared storage, such as "
        rf"/mnt/renders or Z:\renders{beside}"
        for name, path in paths.items()
        if is_relative(path)
    }
    if advice:
        raise FieldError(advice)


@dataclass(frozen=True)
class SubmitForm:
    posted: Form
    product: Product
    queue: Queue | None  # None if the form names it by other than a present id
    fields: Sequence[ParameterField]
    queue_fields: Sequence[ParameterField]

    @classmethod
    async def read(cls, backend: BackendDep, posted: Form) -> "SubmitForm":
        product = await products.get_product(backend, posted.text("product"))
        queue_id = posted.text("queue") or DEFAULT_ID
        queue = next((it for it in await catalog.queues.all(backend) if it.id == queue_id), None)
        fields = await product_fields(backend, product)
        added = await queue_fields(queue, fields) if queue else []
        return cls(posted, product, queue, fields, added)

    async def submission(self, backend: BackendDep) -> Submission:
        if len(movie := unquoted(self.posted.text("movie"))) > LONGEST_PATH:
            raise FieldError({"movie": f"keep to {LONGEST_PATH:,} characters"})
        if self._sends_changes_only:
            self.posted.number("priority", 1)  # an emptied one is not taken for the default
        options = await read_options(backend, self.posted, OPTION_LABELS, JobOptions())
        return Submission(
            template=self.product.template,
            source=f"product {self.product.name}",
            parameters=self._values(self.fields),
            queue_parameters=self._values(self.queue_fields),
            name=self.posted.text("name") or None,
            queue_id=self.posted.text("queue") or None,
            options=JobOptions(**options),
            # The form comes with the default filled in.
            is_priority_chosen=JobOptions(**options).priority != JobOptions().priority,
            paused=bool(self.posted.text("paused")),
            movie=movie or None,
            idempotency_key=idempotency_key_of(self.posted),
        )

    def refuse_relative_outputs(self, wanted: Submission) -> None:
        values = {**wanted.parameters, **wanted.queue_parameters}
        paths = output_paths((*self.fields, *self.queue_fields), values)
        is_scene = scenes.takes_scene(wanted.template)
        refuse_relative_outputs(paths | {"movie": wanted.movie or ""}, is_scene=is_scene)

    def advice_by_input(self, error: SqiError) -> dict[str, str]:
        """Empty unless all that is wrong can be mended in this form."""
        if isinstance(error, FieldError):
            return dict(error.advice_by_field)
        if isinstance(error, NotFoundError) and not self.queue:
            return {"queue": "this queue no longer exists; choose another"}
        if not isinstance(error, ParameterError):
            return advice_at_own_field(error, {it: it for it in _OWN_LABELS})
        inputs = {_MOVIE_PARAMETER: "movie"} if scenes.takes_scene(self.product.template) else {}
        inputs |= {it.parameter.name: it.input_name for it in self._shown_fields}
        found = error.advice_by_parameter
        return {inputs[it]: found[it] for it in found} if found.keys() <= inputs.keys() else {}

    def label_of(self, input_name: str) -> str:
        labels = (
            _OWN_LABELS | OPTION_LABELS | {it.input_name: it.label for it in self._shown_fields}
        )
        return labels.get(input_name, input_name)

    @property
    def _shown_fields(self) -> list[ParameterField]:
        return [it for it in (*self.fields, *self.queue_fields) if it.control != "hidden"]

    @property
    def _sends_changes_only(self) -> bool:
        """Not so for a form of release db158da, whose repeats are known by all their values."""
        return self.posted.text("values") == "changed"

    def _values(self, fields: Iterable[ParameterField]) -> dict[str, str]:
        """An untouched field gives none, so its default never passes through the browser."""
        typed, values = self.posted.starting_with(""), {}
        for field in fields:
            if (text := typed.get(field.input_name)) is None:
                continue
            value = field.value_of(text)
            if self._sends_changes_only and field.default_text is not None:
                # An emptied number is refused, rather than taken for the default.
                value = None if as_posted(text) == field.default_text else value or ""
            if value is not None:
                values[field.parameter.name] = value
        return values
