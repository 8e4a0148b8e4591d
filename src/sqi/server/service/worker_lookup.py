"""Finding a worker by what `sqi workers` prints."""

from sqi.errors import BadRequestError, NotFoundError
from sqi.formatting import counted, some_of
from sqi.server.runtime.backend import Backend


async def find_worker_id(backend: Backend, typed: str) -> str:
    """As in `sqi`, a whole id wins over a name, and a name over the start of an id."""
    wanted = typed.casefold()
    async with backend.loop.reading() as state:
        if typed in state.workers:
            return typed
        named = [it.id for it in state.workers.values() if it.profile.name.casefold() == wanted]
        found = named or [it for it in state.workers if it.startswith(wanted)]
    if not found:
        raise NotFoundError(f"there is no worker {typed!r}; the Workers page lists them")
    if len(found) > 1:
        raise BadRequestError(
            f"{typed!r} fits {counted(len(found), 'worker')}; give one of the ids {some_of(found)}"
        )
    return found[0]
