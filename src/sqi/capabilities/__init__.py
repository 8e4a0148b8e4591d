"""What a machine has. Detection reads through a `Host` and executes nothing."""
