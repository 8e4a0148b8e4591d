"""What a job was made from, besides its template and its parameters' values."""

from msgspec import Struct

from sqi.model.plan import TemplateText


class JobInputs(Struct, frozen=True, kw_only=True):
    source: str = "template"
    product: str | None = None
    environments: tuple[TemplateText, ...] = ()  # the submission's own
    fail_on: tuple[str, ...] = ()
    retry_on: tuple[str, ...] = ()
    snapshot_id: str | None = None
    # By step order: the frames that edits have added, where no parameter could take them.
    added_frames: dict[int, str] = {}
