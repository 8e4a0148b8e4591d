"""Tasks of the Blender preset, run as a worker runs them but without a farm."""

from tests.support.preset_sessions import Session


def blender_session(blender, folder, scene, *, env=None, **options):
    env = {"SQI_APP_BLENDER_PATH": blender} | (env or {})
    return Session("blender-batch-render", folder, env=env, SceneFile=scene, **options)


def run_task(blender, folder, scene, **options):
    """One task, in a session of its own."""
    with blender_session(blender, folder, scene, **options) as session:
        return session.run(options.get("Frames", 1))
