"""What a worker has gained or lost from one report to the next."""

from collections.abc import Iterator

from msgspec import Struct

from sqi.formatting import some_of
from sqi.model.profile import WorkerProfile

KEPT_CHANGES = 20


class ProfileChange(Struct, frozen=True):
    at: float
    description: str


def describe_change(before: WorkerProfile, after: WorkerProfile) -> str:
    """Empty when nothing that a job could ask for has changed."""
    old, new = _facts(before), _facts(after)
    lists = (("gained", sorted(new - old)), ("lost", sorted(old - new)))
    return "; ".join(f"{verb} {some_of(facts, shown=10)}" for verb, facts in lists if facts)


def _facts(profile: WorkerProfile) -> set[str]:
    return {
        *(
            key if tag.value == "true" else f"{key}={tag.value}"
            for key, tag in profile.tags.items()
        ),
        *(f"{name}={','.join(values)}" for name, values in profile.attributes.items()),
        *(f"{name}={amount:g}" for name, amount in profile.amounts.items()),
        *_builds(profile),
        *(f"GPU {gpu.id} {gpu.model}".strip() for gpu in profile.gpus),
        f"{profile.cpu_count} vCPUs",
        f"{profile.ram_mb} MiB of memory",
    }


def _builds(profile: WorkerProfile) -> Iterator[str]:
    """The versions that are more exact than their tags. A job may ask for those too."""
    for application, installs in profile.installs.items():
        for install in installs:
            if install.full_version not in ("", install.version):
                yield f"{application} {install.full_version}"
            for plugin in install.plugins:
                if plugin.full_version not in ("", plugin.version):
                    yield f"{application}-{plugin.name} {plugin.full_version}"
