"""Hardware and system facts, one probe to a file."""
