"""What a job says of the files that travel with it."""
