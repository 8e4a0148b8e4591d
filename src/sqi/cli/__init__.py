"""The three commands: wiring and printing only."""
