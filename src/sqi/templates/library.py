"""openjd-model, pinned to its `v0` API, which will stay when the default one changes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # `v0` aliases these modules at run time, in a way that type checkers cannot follow.
    from openjd import model
    from openjd.model import v2023_09 as spec
else:
    from openjd.model import v0 as model
    from openjd.model.v0 import v2023_09 as spec

__all__ = ["EXTENSIONS", "model", "spec"]

EXTENSIONS = ("TASK_CHUNKING", "REDACTED_ENV_VARS", "FEATURE_BUNDLE_1", "EXPR", "WRAP_ACTIONS")
