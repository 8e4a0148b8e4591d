"""The parts that run while this server schedules: the loop and its listeners."""
