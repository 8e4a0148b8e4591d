"""Moving files in chunks. Clients and workers send and fetch, and the server stores."""
