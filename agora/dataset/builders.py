"""Where shards are built: in this process, on its threads, or on a Dask cluster."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence

from agora.capture.farm import allowed_cores
from agora.dataset.config import DatasetConfig
from agora.dataset.planning import ShardPlan
from agora.dataset.shards import build_shard
from agora.errors import AgoraError
from agora.store.collection import Data
from agora.store.folders import Folder
from agora.store.progress import Progress

BuildShards = Callable[[list[ShardPlan], DatasetConfig, Progress], None]


class _Stopped(Exception):
    """Ends a shard early because another failed, or the user interrupted."""


@contextlib.contextmanager
def shard_builder(
    root: Folder, captures: Sequence[Data], workers: int | None, scheduler: str | None
) -> Iterator[BuildShards]:
    count = allowed_cores() if workers is None else workers
    if count < 1:
        raise AgoraError(f"workers must be at least 1, not {count}")
    yield lambda shards, config, progress: _build_shards(root, shards, config, count, progress)


def _build_shards(
    root: Folder, shards: list[ShardPlan], config: DatasetConfig, workers: int, progress: Progress
) -> None:
    if min(workers, len(shards)) <= 1:
        for shard in shards:
            build_shard(root, shard, config, progress.advance)
        return
    from concurrent.futures import ThreadPoolExecutor

    import dask.threaded

    stop = threading.Event()

    def episode_done() -> None:
        progress.advance()
        if stop.is_set():
            raise _Stopped

    graph = {
        shard.name: (functools.partial(build_shard, root, shard, config, episode_done),)
        for shard in shards
    }
    # Our own pool, so that no thread is still writing once this function has returned.
    with ThreadPoolExecutor(workers) as pool:
        try:
            dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            stop.set()
