"""Captures to a dataset: plan the shards, build them with Dask, then write the index."""

from collections.abc import Iterator, Sequence

from agora.dataset.builders import shard_builder
from agora.dataset.config import DatasetConfig
from agora.dataset.index import shard_records, write_index
from agora.dataset.planning import Plan, frame_size, plan_shards
from agora.dataset.recorded import check_one_game, recorded_schema
from agora.dataset.shards import stream_layouts
from agora.errors import AgoraError
from agora.store.collection import Data, open_data
from agora.store.drafts import sole_writer, sweep
from agora.store.folders import Folder, Location
from agora.store.manifests import Json
from agora.store.progress import SILENT, Progress, readable_size
from agora.store.schema import VERSIONS, claim, game_schema


def build_dataset(
    sources: Sequence[Location],
    path: Location,
    config: DatasetConfig,
    workers: int | None = None,
    progress: Progress = SILENT,
    scheduler: str | None = None,
) -> Data:
    """Add the captures' episodes that the dataset lacks. Finished shards are never rebuilt."""
    root, captures = Folder.at(path), list(_open_captures(sources))
    check_one_game(captures, root, config)
    settings = config.settings() | {"frame_size": frame_size(captures, config)}
    if captures[0].has_scenes:
        settings |= {"tokens": VERSIONS["tokens"], "art": VERSIONS["art"] if config.draw else None}
    schema = (_schema if captures[0].has_scenes else recorded_schema)(captures, config)
    with shard_builder(root, captures, workers, scheduler) as build_shards:
        claim(root, "dataset", settings, schema, captures[0].rate)
        with sole_writer(root):
            sweep(root)
            try:
                built = {record["origin"]: record["id"] for _, record in shard_records(root)}
                plan = plan_shards(captures, config, built)
                _announce(plan, len(built), progress)
                build_shards(plan.shards, config, progress)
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
