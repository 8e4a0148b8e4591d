"""What the groups of a client's methods share."""

from sqi.client.transport import Transport


class Calls:
    """A group of the methods of `Client`, which supplies the connection."""

    _api: Transport
