"""A worker's profile in the terms that requirements use."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sqi.model.matching import requirements as names
from sqi.model.profile import MANUAL_SOURCE, Gpu, Install, WorkerProfile
from sqi.model.versions import Version, read_version

Attributes = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class InstallOffer:
    """An application's tags, were this install the only one. Equal wherever it lies on disk."""

    label: str
    tags: frozenset[tuple[str, str]]
    versions: frozenset[tuple[str, tuple[Version, ...]]]
    install: Install = field(compare=False)

    @property
    def offer(self) -> "Offer":
        return Offer(_tag_attributes(dict(self.tags)), dict(self.versions), {}, ())


@dataclass(frozen=True, slots=True)
class PluginOffer:
    """Which of an application's installs has which plug-in."""

    application: str
    plugin_tags: frozenset[str]  # those that only some installs may have
    installs: tuple[InstallOffer, ...]  # those in service


@dataclass(frozen=True, slots=True)
class Offer:
    attributes: Attributes
    versions: Mapping[str, tuple[Version, ...]]  # by attribute, for ranges; the oldest first
    amounts: Mapping[str, float]
    gpus: tuple[Gpu, ...]
    plugins: tuple[PluginOffer, ...] = ()


def deciding_tags(profile: WorkerProfile) -> dict[str, str]:
    """Tags by lower-case key. Of two keys that differ only in case, the manual one decides."""
    manual_last = sorted(profile.tags.items(), key=lambda item: item[1].source == MANUAL_SOURCE)
    return {key.lower(): tag.value for key, tag in manual_last}


def make_offer(profile: WorkerProfile) -> Offer:
    attributes = _attributes(profile)
    versions = _versions(deciding_tags(profile), attributes, profile.installs)
    plugins = tuple(plugin_offers(profile))
    return Offer(attributes, versions, _amounts(profile), profile.gpus, plugins)


def plugin_offers(profile: WorkerProfile) -> Iterator[PluginOffer]:
    for application, installs in profile.installs.items():
        if plugin_tags := _plugin_tags(application, installs):
            # A manual tag, or a detector of the same name, vouches for it in every install.
            vouched = {
                key.lower() for key, it in profile.tags.items() if it.source == MANUAL_SOURCE
            }
            bound = frozenset(
                key
                for key in plugin_tags - vouched
                if split_version_tag(key)[0] not in profile.installs
            )
            offers = _install_offers(deciding_tags(profile), application, installs, bound)
            yield PluginOffer(application, bound, tuple(offers))


def split_version_tag(key: str) -> tuple[str, str]:
    """`houdini-20.5` gives the application and the version. Other tags have no version."""
    for dash in re.finditer("-", key):
        if read_version(key[dash.end() :]):
            return key[: dash.start()], key[dash.end() :]
    return key, ""


def _plugin_tags(application: str, installs: Iterable[Install]) -> set[str]:
    return {key for it in installs for plugin in it.plugins for key in plugin.tags(application)}


def _install_offers(
    tags: Mapping[str, str], application: str, installs: Iterable[Install], bound: frozenset[str]
) -> Iterator[InstallOffer]:
    family = {key: it for key, it in tags.items() if f"{key}-".startswith(f"{application}-")}
    releases = {key for key in family if split_version_tag(key)[0] == application} - {application}
    by_tag = [(f"{application}-{it.version}".lower().rstrip("-"), it) for it in installs]
    by_hand = sorted(releases - {key for key, _ in by_tag})
    by_tag += [(key, Install("", split_version_tag(key)[1])) for key in by_hand]
    if family.get(application, "true").lower() in ("", "false"):
        return
    for release, install in by_tag:
        if install.version and family.get(release, "true").lower() != "true":
            continue
        of_others = (bound | releases) - {release} - _plugin_tags(application, [install])
        own = {key: value for key, value in family.items() if key not in of_others}
        versions = _versions(own, _tag_attributes(own), {application: (install,)})
        label = f"{application} {install.full_version or install.version or 'of unknown version'}"
        yield InstallOffer(label, frozenset(own.items()), frozenset(versions.items()), install)


def _exact_versions(installs: Mapping[str, tuple[Install, ...]]) -> dict[str, list[str]]:
    """By version tag."""
    exact: dict[str, list[str]] = {}
    for application, copies in installs.items():
        for it in copies:
            exact.setdefault(f"{application}-{it.version}".lower(), []).append(it.full_version)
            for plugin in it.plugins:
                exact.setdefault(plugin.tags(application)[-1], []).append(plugin.full_version)
    return exact


def _versions(
    tags: Mapping[str, str], attributes: Attributes, installs: Mapping[str, tuple[Install, ...]]
) -> dict[str, tuple[Version, ...]]:
    found = {name: [read_version(it) for it in values] for name, values in attributes.items()}
    exact = _exact_versions(installs)
    for key, value in tags.items():
        application, release = split_version_tag(key)
        # A cleared `maya` takes all its versions out of service.
        is_cleared = tags.get(application, "true").lower() in ("", "false")
        if release and value.lower() == "true" and not is_cleared:
            versions = found.setdefault(names.TAG_PREFIX + application, [])
            versions += [read_version(release, text) for text in exact.get(key, [""])]
    return {
        name: tuple(sorted(set(filter(None, versions))))
        for name, versions in found.items()
        if any(versions)
    }


def _tag_attributes(tags: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    return {names.TAG_PREFIX + key: (value,) for key, value in tags.items()}


def _attributes(profile: WorkerProfile) -> Attributes:
    tags = deciding_tags(profile)
    attributes = _tag_attributes(tags)
    for name, key in ((names.OS_FAMILY, "os"), (names.OS_VERSION, "os_version")):
        if key in tags:
            attributes[name] = (tags[key],)
    typed_fields = {
        names.OS_ID: [profile.os_id],
        names.CPU_ARCH: [profile.arch],
        names.COMPUTE_LOCATION: [profile.compute_location],
        names.UPLOADS: ["true" * profile.takes_uploads],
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
