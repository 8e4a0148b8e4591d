"""Which copy of each application a step runs on a worker that the matcher has accepted."""

from sqi.model.matching import requirements as names
from sqi.model.matching.offer import deciding_tags, split_version_tag
from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.profile import Install, WorkerProfile
from sqi.model.versions import in_range, is_range, numeric_parts, read_version


def choose_installs(requirements: Requirements, profile: WorkerProfile) -> dict[str, Install]:
    """The newest matching install, by application and by each version tag that is required.

    An application is left out when only a manual tag vouches for the version asked for: running
    another version would be worse than leaving the PATH alone.
    """
    needs_by_application: dict[str, list[AttributeNeed]] = {}
    for need in requirements.attributes:
        key = names.tag_key(need.name)
        application = key if key in profile.installs else split_version_tag(key)[0]
        if application in profile.installs:
            needs_by_application.setdefault(application, []).append(need)
    chosen: dict[str, Install] = {}
    for application, needs in needs_by_application.items():
        installs = _in_service(profile, application)
        needs = [part for need in needs for part in _split_all_of(need)]
        meeting = [[it for it in installs if _meets(it, application, need)] for need in needs]
        meeting_all = [it for it in installs if all(it in found for found in meeting)]
        # A step may want two versions side by side; the newer then goes on the PATH.
        if best := meeting_all or (all(meeting) and [found[0] for found in meeting]):
            chosen[application] = max(best, key=_age)
        for need, found in zip(needs, meeting, strict=True):
            if found and (key := names.tag_key(need.name)) != application:
                chosen[key] = (meeting_all or found)[0]
    return chosen


def _split_all_of(need: AttributeNeed) -> list[AttributeNeed]:
    """Each entry of allOf may be met by another install."""
    alternatives = [need.any_of, *((value,) for value in need.all_of)]
    return [AttributeNeed(need.name, values) for values in alternatives if values]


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
