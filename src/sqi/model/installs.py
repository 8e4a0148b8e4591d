"""Which copy of each application a step runs on a worker that the matcher has accepted."""

from sqi.model.matching import requirements as names
from sqi.model.matching.matching import installs_with_plugins, split_all_of
from sqi.model.matching.offer import deciding_tags, plugin_offers, split_version_tag
from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.profile import Install, WorkerProfile
from sqi.model.versions import in_range, is_range, numeric_parts, read_version


def choose_installs(requirements: Requirements, profile: WorkerProfile) -> dict[str, Install]:
    """The newest matching install, by application and by each version tag that is required.

    A step that asks for plug-ins gets an install that has them, whether or not it names the
    application too. An application is left out when only a manual tag vouches for the version
    asked for: running another version would be worse than leaving the PATH alone.
    """
    equipped = _equipped_installs(requirements, profile)
    needs_by_application: dict[str, list[AttributeNeed]] = {name: [] for name in equipped}
    for need in requirements.attributes:
        key = names.tag_key(need.name)
        application = key if key in profile.installs else split_version_tag(key)[0]
        if application in profile.installs:
            needs_by_application.setdefault(application, []).append(need)
    chosen: dict[str, Install] = {}
    for application, needs in needs_by_application.items():
        installs = _in_service(profile, application)
        eligible = [it for it in installs if it in equipped.get(application, installs)]
        installs.sort(key=lambda it: it not in eligible)
        needs = [part for need in needs for part in split_all_of(need)]
        meeting = [[it for it in installs if _meets(it, application, need)] for need in needs]
        meeting_all = [it for it in eligible if all(it in found for found in meeting)]
        # A step may want two versions side by side; the newer then goes on the PATH.
        side_by_side = [found[0] for found in meeting] if all(meeting) else []
        if best := meeting_all or [it for it in side_by_side if it in eligible]:
            chosen[application] = max(best, key=_age)
        for need, found in zip(needs, meeting, strict=True):
            if found and (key := names.tag_key(need.name)) != application:
                chosen[key] = (meeting_all or found)[0]
    return chosen


def _equipped_installs(
    requirements: Requirements, profile: WorkerProfile
) -> dict[str, list[Install]]:
    """For each application whose plug-ins are asked for, the installs that have them all."""
    keys = [names.tag_key(need.name) for need in requirements.attributes]
    if not any("-" in key for key in keys):
        return {}
    return {
        plugins.application: [it.install for it in found]
        for plugins in plugin_offers(profile)
        if (found := installs_with_plugins(requirements, plugins)) is not None
    }


def _in_service(profile: WorkerProfile, application: str) -> list[Install]:
    """The installs, newest first, without those whose version tag was cleared by hand."""
    tags = deciding_tags(profile)
    usable = (
        install
        for install in profile.installs[application]
        if tags.get(f"{application}-{install.version}".lower(), "true").lower() == "true"
    )
    return sorted(usable, key=_age, reverse=True)


def _age(install: Install) -> tuple[tuple[int, ...], bool]:
    version = read_version(install.version, install.full_version)
    return version.parts if version else numeric_parts(install.full_version), bool(install.program)


def _meets(install: Install, application: str, need: AttributeNeed) -> bool:
    if (key := names.tag_key(need.name)) != application:
        return key == f"{application}-{install.version}".lower()
    version = read_version(install.version, install.full_version)

    def holds(wanted: str) -> bool:
        return not is_range(wanted) or (version is not None and in_range(version, wanted))

    return any(map(holds, need.any_of))
