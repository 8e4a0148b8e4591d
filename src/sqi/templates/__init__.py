"""Turns OpenJD templates into pure values. Import the modules: openjd is slow to load."""
