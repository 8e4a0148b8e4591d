"""Scripts that run inside Blender. Presets embed them, so they import each other by bare name."""
