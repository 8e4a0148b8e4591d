"""The failures that users are told about. Any other exception is a bug."""


class SqiError(Exception):
    """A failure whose message gives the place, the cause and the fix."""

    exit_status = 1


class InputError(SqiError):
    """Bad usage, configuration or template."""

    exit_status = 2


class BadRequestError(InputError):
    """A field of a request, as opposed to a template, is wrong."""


class NotFoundError(SqiError):
    """The thing that was named does not exist."""


class ConflictError(SqiError):
    """The request is well formed, but the present state forbids it."""


class UnauthenticatedError(SqiError):
    """The token is missing, unknown or expired."""


class ThrottledError(UnauthenticatedError):
    """Too many unknown tokens have come from one address."""


class ForbiddenError(SqiError):
    """The token is known, but does not allow this."""


class UnavailableError(SqiError):
    """The server or its database cannot be reached. Trying again later may work."""


class StoreFullError(SqiError):
    """The farm's file store has reached its quota, or its disk is full."""
