"""The one matcher: could this worker run that step, were it idle?"""

import math
from collections.abc import Iterable, Iterator

from sqi.model.matching import requirements as names
from sqi.model.matching.mismatch import (
    Absent,
    Mismatch,
    NotReported,
    OtherInstall,
    TooLittle,
    WrongValue,
    WrongVersion,
)
from sqi.model.matching.offer import InstallOffer, Offer, PluginOffer, split_version_tag
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Requirements
from sqi.model.versions import in_range, is_range

_SYNONYMS = {
    names.OS_FAMILY: {"darwin": "macos"},
    names.CPU_ARCH: {"amd64": "x86_64", "aarch64": "arm64"},
}


def find_mismatches(requirements: Requirements, offer: Offer) -> list[Mismatch]:
    return [
        *attribute_mismatches(requirements, offer),
        *amount_mismatches(requirements, offer),
    ]


def attribute_mismatches(requirements: Requirements, offer: Offer) -> Iterator[Mismatch]:
    unmet = []
    for need in requirements.attributes:
        if mismatch := _check_attribute(need, offer):
            unmet.append(need)
            yield mismatch
    for plugins in offer.plugins:
        if apart := _check_one_install(requirements, plugins, unmet):
            yield apart


def installs_with_plugins(
    requirements: Requirements, plugins: PluginOffer
) -> list[InstallOffer] | None:
    """The installs that have all the plug-ins that are asked for; None if none is asked for."""
    needs = _plugin_needs(requirements, plugins)
    return _meeting(plugins.installs, needs) if needs else None


def split_all_of(need: AttributeNeed) -> list[AttributeNeed]:
    """Each entry of allOf may be met by another install."""
    alternatives = [need.any_of, *((value,) for value in need.all_of)]
    return [AttributeNeed(need.name, values) for values in alternatives if values]


def amount_mismatches(requirements: Requirements, offer: Offer) -> Iterator[Mismatch]:
    for need in requirements.amounts:
        if need.minimum <= 0 or names.pool_name(need.name):
            continue
        offered = _offered_amount(need, requirements, offer)
        if offered is None:
            yield NotReported(need)
        elif offered < need.minimum:
            yield TooLittle(need, offered)


def gpus_wanted(requirements: Requirements) -> int:
    """Asking for GPU memory is asking for a GPU."""
    count = math.ceil(requirements.minimum(names.GPU))
    return max(count, int(requirements.minimum(names.GPU_MEMORY_MIB) > 0))


def _offered_amount(need: AmountNeed, requirements: Requirements, offer: Offer) -> float | None:
    if need.name != names.GPU_MEMORY_MIB:
        return offer.amounts.get(need.name)
    # Each GPU that the task gets must have that much, so the smallest of them decides.
    largest = sorted((gpu.vram_mb for gpu in offer.gpus), reverse=True)
    return min(largest[: gpus_wanted(requirements)], default=0) or None


def _plugin_needs(requirements: Requirements, plugins: PluginOffer) -> list[AttributeNeed]:
    return [it for it in requirements.attributes if names.tag_key(it.name) in plugins.plugin_tags]


def _meeting(installs: Iterable[InstallOffer], needs: list[AttributeNeed]) -> list[InstallOffer]:
    offers = ((it, it.offer) for it in installs)
    return [it for it, offer in offers if not any(_check_attribute(need, offer) for need in needs)]


def _check_one_install(
    requirements: Requirements, plugins: PluginOffer, unmet: list[AttributeNeed]
) -> OtherInstall | None:
    """A task starts one install, so that one must have every plug-in."""
    plugin_needs = _plugin_needs(requirements, plugins)
    if not plugin_needs:
        return None
    own_needs = [
        need
        for need in requirements.attributes
        if split_version_tag(names.tag_key(need.name))[0] == plugins.application
    ]
    together = (*own_needs, *plugin_needs)
    if any(need in unmet for need in together):
        return None  # a plainer mismatch has been given
    left = _meeting(plugins.installs, own_needs)
    if not left:
        # The step wants versions side by side, and starts one of them.
        parts = [part for need in own_needs for part in split_all_of(need)]
        parts = [
            it for it in parts if len(_meeting(plugins.installs, [it])) < len(plugins.installs)
        ]
        left = [it for it in plugins.installs if any(_meeting([it], [part]) for part in parts)]
    for need in plugin_needs:
        if not (still_left := _meeting(left, [need])):
            holders = _meeting(plugins.installs, [need])
            versions = {it for held in holders for it in held.offer.versions.get(need.name, ())}
            return OtherInstall(
                need, tuple(sorted(versions)), _labels(holders), _labels(left), together
            )
        left = still_left
    return None


def _labels(installs: Iterable[InstallOffer]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(it.label for it in installs))


def _check_attribute(need: AttributeNeed, offer: Offer) -> Mismatch | None:
    offered, versions = offer.attributes.get(need.name), offer.versions.get(need.name, ())
    values = {_comparable(need.name, value) for value in offered or ()}

    def holds(wanted: str) -> bool:
        if is_range(wanted):
            return any(in_range(version, wanted) for version in versions)
        return _comparable(need.name, wanted) in values

    if (not need.any_of or any(map(holds, need.any_of))) and all(map(holds, need.all_of)):
        return None
    if any(map(is_range, need.any_of + need.all_of)) and (versions or values == {"true"}):
        return WrongVersion(need, versions)
    return Absent(need) if offered is None else WrongValue(need, offered)


def _comparable(name: str, value: str) -> str:
    value = value.strip().casefold()
    return _SYNONYMS.get(name, {}).get(value, value)
