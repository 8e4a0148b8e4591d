"""The tags of the built-in detectors, for the server, which runs no detection itself."""

BUILTIN_APPLICATIONS = frozenset(
    """
    3delight 3dsmax aftereffects arnold blender cinema4d ffmpeg fusion houdini husk katana keyshot
    mantra maya mistika mistikavr mistikaworkflows modo nuke oiiotool redshift renderman
    silhouette unreal vray vred
    """.split()  # noqa: SIM905
)
