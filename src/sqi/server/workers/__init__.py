"""The server's side of its workers: their links, leases and logs."""
