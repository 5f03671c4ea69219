"""Captures to a dataset: plan the shards, build them with Dask, then write the index."""

import functools
import threading
from collections.abc import Iterator, Sequence

from agora.capture.farm import allowed_cores
from agora.dataset.config import DatasetConfig
from agora.dataset.index import shard_records, write_index
from agora.dataset.planning import Plan, ShardPlan, frame_size, plan_shards
from agora.dataset.recorded import check_one_game, recorded_schema
from agora.dataset.shards import build_shard, stream_layouts
from agora.errors import AgoraError
from agora.store.collection import Data, open_data
from agora.store.drafts import sole_writer, sweep
from agora.store.folders import Folder, Location
from agora.store.manifests import Json
from agora.store.progress import SILENT, Progress, readable_size
from agora.store.schema import VERSIONS, claim, game_schema


class _Stopped(Exception):
    """Ends a shard early because another failed, or the user interrupted."""


def build_dataset(
    sources: Sequence[Location],
    path: Location,
    config: DatasetConfig,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Data:
    """Add the captures' episodes that the dataset lacks. Finished shards are never rebuilt."""
    workers = allowed_cores() if workers is None else workers
    if workers < 1:
        raise AgoraError(f"workers must be at least 1, not {workers}")
    root, captures = Folder.at(path), list(_open_captures(sources))
    check_one_game(captures, root, config)
    settings = config.settings() | {"frame_size": frame_size(captures, config)}
    if captures[0].has_scenes:
        settings |= {"tokens": VERSIONS["tokens"], "art": VERSIONS["art"] if config.draw else None}
    schema = (_schema if captures[0].has_scenes else recorded_schema)(captures, config)
    claim(root, "dataset", settings, schema, captures[0].rate)
    with sole_writer(root):
        sweep(root)
        try:
            built = {record["origin"]: record["id"] for _, record in shard_records(root)}
            plan = plan_shards(captures, config, built)
            _announce(plan, len(built), progress)
            _build_shards(root, plan.shards, config, workers, progress)
            write_index(root, config, plan.order, progress)
        finally:
            sweep(root)
    return open_data(root)


def _open_captures(sources: Sequence[Location]) -> Iterator[Data]:
    if not sources:
        raise AgoraError("name at least one capture")
    for data in map(open_data, sources):
        if data.kind != "capture":
            raise AgoraError(f"{data.root} is a dataset: build from the captures that it came from")
        if not len(data):
            raise AgoraError(f"{data.root} has no finished episodes: run its capture command again")
        yield data


def _schema(captures: Sequence[Data], config: DatasetConfig) -> Json:
    episodes = (episode for capture in captures for episode in capture)
    first = next((episode for episode in episodes if config.keeps(episode.record)), None)
    if first is None:
        raise AgoraError("no episode passes the filters: see `agora info` for what there is")
    streams = {name: layout.describe() for name, layout in stream_layouts(first, config).items()}
    return game_schema(streams, captures[0].schema["tables"])


def _announce(plan: Plan, built: int, progress: Progress) -> None:
    new = sum(len(shard.episodes) for shard in plan.shards)
    if plan.duplicates:
        progress.note(f"Dropped {plan.duplicates} duplicate episodes.")
    if plan.filtered:
        progress.note(f"The filters leave out {plan.filtered} episodes.")
    if built:
        others = built + new - len(plan.order)
        origin = f" ({others} of them from other captures)" if others else ""
        progress.note(f"Keeping {built} episodes that are already built{origin}; adding {new}.")
    if new:
        expected = readable_size(sum(shard.expected_bytes for shard in plan.shards))
        progress.note(f"Expecting to use about {expected} of disk.")
        progress.begin("Building", new, "episodes")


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
