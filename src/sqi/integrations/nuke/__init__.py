"""Nuke's presets, and the scripts that they embed."""
