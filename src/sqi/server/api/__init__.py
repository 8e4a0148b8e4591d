"""The HTTP routes. They parse and check a request, and leave the rest to the service."""
