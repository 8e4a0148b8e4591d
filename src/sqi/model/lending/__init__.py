"""When a workstation renders."""
