"""What the server can do, in the API's objects. Routes and pages call this and nothing below."""
