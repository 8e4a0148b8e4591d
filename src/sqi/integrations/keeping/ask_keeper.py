"""A task of a preset that has a keeper. Usage: python -I -S ask_keeper.py Frames=FRAMES | stop

The keeper does the work, and this passes on its output and exit status. It starts once for each
frame, so it imports next to nothing. Without a keeper, it runs the launcher itself.
"""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def connect() -> "tuple[int, int] | None":
    """Descriptors for the request and the replies, if the keeper is there."""
    try:
        if sys.platform == "win32":
            with open(os.path.join(FOLDER, "address"), "rb") as file:
                pipe = os.open(file.read(), os.O_RDWR | os.O_BINARY)
            return pipe, pipe
        replies = os.open(os.path.join(FOLDER, "replies"), os.O_RDONLY | os.O_NONBLOCK)
        requests = os.open(os.path.join(FOLDER, "requests"), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None
    os.set_blocking(replies, True)
    os.set_blocking(requests, True)
    return requests, replies


def send(descriptor: int, words: "list[str]") -> None:
    """The descriptor stays open: that is how the keeper knows that the task still runs."""
    body = "\0".join(words).encode("utf-8", "surrogatepass")
    data = len(body).to_bytes(4, "big") + body
    while data:
        data = data[os.write(descriptor, data) :]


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


def launch(argument: str) -> None:
    import json
    import runpy

    with open(os.path.join(FOLDER, "command.json"), encoding="ascii") as file:
        sys.argv = [*json.load(file), argument]
    runpy.run_path(sys.argv[0], run_name="__main__")


def main(argument: str) -> None:
    if "PATH" in os.environ:  # the keeper has put a folder there only for starting this script
        own = os.path.join(FOLDER, "bin") + os.pathsep
        os.environ["PATH"] = os.environ["PATH"].replace(own, "", 1)
    channel = connect()
    if channel is None:
        if argument != "stop":
            launch(argument)
        return
    send(channel[0], [argument, *(word for item in os.environ.items() for word in item)])
    if argument != "stop":
        os._exit(relay(channel[1]))  # Python's own shutdown would add a tenth to the cost
    while os.read(channel[1], 65536):
        pass


if __name__ == "__main__":
    main(sys.argv[1])
