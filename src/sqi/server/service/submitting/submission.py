"""A request for a new job, and how a repeat of one is recognised."""

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

import msgspec

from sqi.integrations.presets import preset_names, read_preset
from sqi.model.job_inputs import JobInputs
from sqi.model.job_options import JobOptions, JobPatch
from sqi.model.plan import TemplateText
from sqi.server.security.principal import Principal

# Stored digests cover these fields, in this order, even where they have their defaults. Any other
# field counts only when it is given, so that adding one changes no digest of an older submission.
_ALWAYS_IN_DIGEST = (
    *("template", "source", "product", "parameters", "environments", "name", "farm_id"),
    *("queue_id", "owner", "project", "priority", "max_attempts", "retry_delay_seconds"),
    *("failure_limit", "depends_on", "fail_on", "retry_on", "idempotency_key"),
)
_NAMES_IN_DIGEST = {"retry_delay_seconds": "retry_delay_s"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    template: str = ""
    source: str = "template"  # how messages refer to the template
    product: str | None = None  # the one whose template this is
    parameters: Mapping[str, str] = field(default_factory=dict)
    queue_parameters: Mapping[str, str] = field(default_factory=dict)  # skipped if it lacks them
    environments: Sequence[TemplateText] = ()
    name: str | None = None  # in place of the template's
    farm_id: str | None = None  # an id or a name
    queue_id: str | None = None  # likewise
    owner: str | None = None
    options: JobOptions = field(default_factory=JobOptions)
    is_priority_chosen: bool = False  # if not, it is lowered to the cap of its queue
    fail_on: Sequence[str] = ()
    retry_on: Sequence[str] = ()
    paused: bool = False
    snapshot_id: str | None = None  # of the files that travel with it
    movie: str | None = None  # for a scene: where its frames are encoded to
    added_frames: Mapping[int, str] = field(default_factory=dict)  # as in JobInputs
    copy_of: str | None = None  # the job that this submits again
    changes: JobPatch | None = None  # to that job
    idempotency_key: str | None = None
    is_errand: bool = False  # the farm's own job, of which nobody is told

    def job_id(self, caller: Principal) -> str:
        """The new job's id. An idempotency key always gives the same one, so a repeat finds it."""
        if not self.idempotency_key:
            return str(uuid.uuid4())
        key = hashlib.sha256(msgspec.json.encode([caller.name, self.idempotency_key])).digest()
        return str(uuid.UUID(bytes=key[:16], version=4))

    def digest(self) -> str | None:
        """Equal for a submission and its repeats. None if it cannot be repeated."""
        if not self.idempotency_key:
            return None
        values, defaults = self._asked(), Submission()._asked()
        given = sorted(name for name in values if values[name] != defaults[name])
        names = dict.fromkeys([*_ALWAYS_IN_DIGEST, *given])
        content = {_NAMES_IN_DIGEST.get(name, name): _canonical(values[name]) for name in names}
        return hashlib.sha256(msgspec.json.encode(content)).hexdigest()

    def inputs(self) -> JobInputs:
        return JobInputs(
            source=self.source,
            product=self.product,
            environments=tuple(self.environments),
            fail_on=tuple(self.fail_on),
            retry_on=tuple(self.retry_on),
            snapshot_id=self.snapshot_id,
            added_frames=dict(self.added_frames),
        )

    def is_preset(self) -> bool:
        """Whether the template is an unedited preset. Clients send its whole text and its name."""
        name = self.source.removeprefix("preset ").removeprefix("product ")
        return name in preset_names() and self.template == read_preset(name)

    def _asked(self) -> dict[str, object]:
        values = {it.name: getattr(self, it.name) for it in fields(self)}
        del values["options"], values["is_priority_chosen"]
        # A product's text is left out, so that editing the product does not break a repeat.
        values |= {"source": "", "template": "" if self.product else self.template}
        values["changes"] = self.changes and self.changes.to_fields()
        return values | self.options.to_fields()


def _canonical(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value, order="deterministic"))
