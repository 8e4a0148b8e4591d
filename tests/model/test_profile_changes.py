import pytest
from msgspec.structs import replace

from sqi.model.profile import Install, Plugin, Tag
from sqi.model.profile_changes import describe_change
from tests.support.builders import profile


@pytest.mark.parametrize(
    ("after", "description"),
    [
        (profile("maya", "nuke"), "gained nuke"),
        (profile(), "lost maya"),
        (profile("maya=false"), "gained maya=false; lost maya"),
        (profile("maya", cpu_count=8), "gained 8 vCPUs; lost 4 vCPUs"),
        (profile("maya", ram_mb=8), "gained 8 MiB of memory; lost 16000 MiB of memory"),
        (profile("maya", vram_mb=[8000]), "gained GPU gpu0 Card"),
        (profile("maya", amounts={"amount.seats": 2.0}), "gained amount.seats=2"),
        (profile("maya", attributes={"attr.room": ("a", "b")}), "gained attr.room=a,b"),
        (profile("maya", name="renamed"), ""),
        (replace(profile(), tags={"maya": Tag("true", "manual")}), ""),
    ],
)
def test_a_change_names_what_was_gained_and_lost(after, description):
    assert describe_change(profile("maya"), after) == description


def test_another_build_of_the_same_version_is_a_change():
    def built(build, plugin_build):
        plugin = Plugin("redshift", "3.6", plugin_build)
        install = Install("/opt/hfs20.5", "20.5", build, plugins=(plugin,))
        return profile("houdini", "houdini-20.5", installs={"houdini": (install,)})

    before = built("20.5.445", "3.6.1")
    assert describe_change(before, built("20.5.278", "3.6.1")) == (
        "gained houdini 20.5.278; lost houdini 20.5.445"
    )
    assert describe_change(before, built("20.5.445", "3.6.4")) == (
        "gained houdini-redshift 3.6.4; lost houdini-redshift 3.6.1"
    )


def test_a_large_change_stays_short():
    description = describe_change(profile(), profile(*(f"tag{n:03}" for n in range(500))))
    assert description.count("tag") == 10
    assert "490" in description
