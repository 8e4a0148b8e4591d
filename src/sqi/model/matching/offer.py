"""A worker's profile in the terms that requirements use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sqi.model.matching import requirements as names
from sqi.model.profile import MANUAL_SOURCE, Gpu, WorkerProfile
from sqi.model.versions import Version, read_version

Attributes = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Offer:
    attributes: Attributes
    versions: Mapping[str, tuple[Version, ...]]  # by attribute, for ranges; the oldest first
    amounts: Mapping[str, float]
    gpus: tuple[Gpu, ...]


def deciding_tags(profile: WorkerProfile) -> dict[str, str]:
    """Tags by lower-case key. Of two keys that differ only in case, the manual one decides."""
    manual_last = sorted(profile.tags.items(), key=lambda item: item[1].source == MANUAL_SOURCE)
    return {key.lower(): tag.value for key, tag in manual_last}


def make_offer(profile: WorkerProfile) -> Offer:
    attributes = _attributes(profile)
    return Offer(attributes, _versions(profile, attributes), _amounts(profile), profile.gpus)


def split_version_tag(key: str) -> tuple[str, str]:
    """`houdini-20.5` gives the application and the version. Other tags have no version."""
    for dash in re.finditer("-", key):
        if read_version(key[dash.end() :]):
            return key[: dash.start()], key[dash.end() :]
    return key, ""


def _versions(profile: WorkerProfile, attributes: Attributes) -> dict[str, tuple[Version, ...]]:
    found = {name: [read_version(it) for it in values] for name, values in attributes.items()}
    tags = deciding_tags(profile)
    for key, value in tags.items():
        application, release = split_version_tag(key)
        # A cleared `maya` takes all its versions out of service.
        is_cleared = tags.get(application, "true").lower() in ("", "false")
        if release and value.lower() == "true" and not is_cleared:
            installs = profile.installs.get(application, ())
            exact = [it.full_version for it in installs if it.version.lower() == release]
            versions = found.setdefault(names.TAG_PREFIX + application, [])
            versions += [read_version(release, text) for text in exact or [""]]
    return {
        name: tuple(sorted(set(filter(None, versions))))
        for name, versions in found.items()
        if any(versions)
    }


def _attributes(profile: WorkerProfile) -> Attributes:
    tags = deciding_tags(profile)
    attributes: dict[str, tuple[str, ...]] = {
        names.TAG_PREFIX + key: (value,) for key, value in tags.items()
    }
    for name, key in ((names.OS_FAMILY, "os"), (names.OS_VERSION, "os_version")):
        if key in tags:
            attributes[name] = (tags[key],)
    typed_fields = {
        names.OS_ID: [profile.os_id],
        names.CPU_ARCH: [profile.arch],
        names.COMPUTE_LOCATION: [profile.compute_location],
        names.GPU_VENDOR: [gpu.vendor for gpu in profile.gpus],
        names.GPU_MODEL: [gpu.model for gpu in profile.gpus],
    }
    for name, values in typed_fields.items():
        if any(values):
            attributes[name] = tuple(sorted(set(values) - {""}))
    for name, declared in profile.attributes.items():
        attributes[names.canonical_name(name)] = declared
    return attributes


def _amounts(profile: WorkerProfile) -> dict[str, float]:
    amounts: dict[str, float] = {names.VCPU: max(1, profile.cpu_count)}
    amounts[names.GPU] = len(profile.gpus)
    # These are 0 when unknown, and unknown is not the same as none.
    measured = {
        names.MEMORY_MIB: profile.ram_mb,
        names.GPU_MEMORY_MIB: max((gpu.vram_mb for gpu in profile.gpus), default=0),
        names.SCRATCH_GIB: profile.scratch_mb / 1024,
    }
    amounts.update({name: value for name, value in measured.items() if value > 0})
    amounts.update({names.canonical_name(name): value for name, value in profile.amounts.items()})
    return amounts
