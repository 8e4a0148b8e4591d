"""A task of a preset that has a keeper. Usage: python -I -S ask_keeper.py Frames=FRAMES | stop

The keeper does the work, and this passes on its output and exit status. It starts once for each
frame, so it is short and imports next to nothing. Without a keeper, it runs the launcher itself.
"""

import sys

if sys.platform == "win32":
    import os as system
else:
    import posix as system  # importing os would add a tenth to the cost


def connect() -> "tuple[int, int]":
    """Descriptors for the request and the replies. Fails unless the keeper is there."""
    if sys.platform == "win32":
        with open("sqi-keeper/address", "rb") as file:
            pipe = system.open(file.read(), system.O_RDWR | system.O_BINARY)
        return pipe, pipe
    replies = system.open("sqi-keeper/replies", system.O_RDONLY | system.O_NONBLOCK)
    requests = system.open("sqi-keeper/requests", system.O_WRONLY | system.O_NONBLOCK)
    system.set_blocking(replies, True)
    system.set_blocking(requests, True)
    return requests, replies


def send(descriptor: int, argument: str) -> None:
    """The descriptor stays open: that is how the keeper knows that the task still runs."""
    variables = [word for item in system.environ.items() for word in item]
    if sys.platform == "win32":
        body = "\0".join([argument, *variables]).encode("utf-8", "surrogatepass")
    else:
        body = b"\0".join([argument.encode(), *variables])
    data = len(body).to_bytes(4, "big") + body
    while data:
        data = data[system.write(descriptor, data) :]


def relay(descriptor: int) -> int:
    """Each piece of output follows its length. A negative length gives the exit status."""
    output = sys.stdout.buffer
    with open(descriptor, "rb", closefd=False) as replies:
        for head in iter(lambda: replies.read(4), b""):
            length = int.from_bytes(head, "big", signed=True)
            if length < 0:
                return -1 - length
            output.write(replies.read(length))
            output.flush()
    output.write(b"\nopenjd_fail: the process that keeps the scene loaded was killed.\n")
    output.flush()
    return 1


def main(argument: str) -> None:
    try:
        requests, replies = connect()
    except OSError:
        pass
    else:
        send(requests, argument)
        if argument != "stop":
            system._exit(relay(replies))  # Python's own shutdown would add a tenth
        while system.read(replies, 65536):
            pass
    if argument != "stop":
        import runpy

        runpy.run_path("sqi-keeper/keeper.py")["run_alone"](argument)


if __name__ == "__main__":
    main(sys.argv[1])
