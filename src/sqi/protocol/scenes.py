"""Having a worker read a scene. The answer is the scene's report."""

from dataclasses import dataclass, field

LONGEST_PATH = 4096
LONGEST_WAIT_S = 20  # for a worker to begin
LONGEST_READING_S = 300  # once it has


@dataclass(kw_only=True)
class ReadRequest:
    path: str = field(metadata={"min_length": 1, "max_length": LONGEST_PATH})
    # The render's. Those that choose the scene, layer, camera or version matter here.
    parameters: dict[str, str] = field(default_factory=dict)
    farm_id: str | None = None  # an id or a name
    queue_id: str | None = None  # likewise
