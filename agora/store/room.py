"""Refusing to read at once what could never fit in memory."""

import os

from agora.errors import AgoraError
from agora.store.progress import readable_size

MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def need_room(size: int, what: str) -> None:
    if size > MEMORY:
        raise AgoraError(
            f"{what} would take {readable_size(size)}, and this machine has "
            f"{readable_size(MEMORY)} of memory: read less at a time, with start and stop"
        )
