"""The server's data directory, and backups of it."""
