"""Captures or datasets to a dataset: plan the shards, build them with Dask, write the index."""

from collections.abc import Iterator, Sequence

import numpy as np

from agora.adapters.opening import adapter_for, open_data
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.progress import SILENT, Progress
from agora.dataset.builders import shard_builder
from agora.dataset.config import DatasetConfig
from agora.dataset.index import shard_records, write_index
from agora.dataset.planning import (
    BuildPlan,
    built_episodes,
    frame_size,
    kept_episodes,
    key_of,
    places_in,
    plan_shards,
    state_columns,
)
from agora.dataset.selection import named
from agora.dataset.shards import ShardLayout, built_streams
from agora.dataset.sources import check_kept_splits, fitted_to_sources
from agora.dataset.widening import widen_columns
from agora.store.capacity import disk_forecast
from agora.store.collection import Data
from agora.store.episode import SCENE
from agora.store.files.drafts import sole_writer, sweep
from agora.store.files.folders import Folder, Location
from agora.store.games import first_difference, traits
from agora.store.schema import HEADER, claim, read_header


def build_dataset(
    sources: Sequence[Location],
    path: Location,
    config: DatasetConfig,
    workers: int | None = None,
    progress: Progress = SILENT,
    scheduler: str | None = None,
    *,
    episodes: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> Data:
    """Add the sources' episodes that the dataset lacks. Finished shards are never rebuilt.

    `episodes` names the only ones to add, and `skip` some to leave out. Neither binds a later call.
    """
    root, captures = Folder.at(path).uncached(), list(_open_sources(sources))
    config = fitted_to_sources(config, captures, root)
    _check_one_game(captures, root, config)
    settings = config.settings() | {"frame_size": frame_size(captures, config)}
    skipped = named(captures, "--skip", skip)
    asked = named(captures, "--episode", episodes) if episodes else [~mask for mask in skipped]
    chosen = [wanted & ~unwanted for wanted, unwanted in zip(asked, skipped, strict=True)]
    versions, schema = _header(captures, chosen, config)
    with shard_builder(root, captures, config, workers, scheduler, progress) as build_shards:
        claim(root, "dataset", settings | versions, schema, captures[0].rate)
        with sole_writer(root):
            sweep(root)
            try:
                built = built_episodes(shard_records(root))
                _check_not_built(root, captures, skipped, built)
                check_kept_splits(root, captures, chosen, config)
                columns = widen_columns(root, captures, progress)
                plan = plan_shards(captures, chosen, config, built, columns)
                _announce(root, plan, len(built), progress)
                build_shards(plan.shards)
                write_index(root, config, plan.order, progress)
            finally:
                sweep(root)
    return open_data(path)


def _open_sources(sources: Sequence[Location]) -> Iterator[Data]:
    if not sources:
        raise AgoraError("name at least one capture")
    for data in (open_data(Folder.at(source).uncached()) for source in sources):
        if not len(data):
            raise AgoraError(f"{data.root} has no finished episodes: run its capture command again")
        yield data


def _check_not_built(
    root: Folder, captures: Sequence[Data], skipped: Sequence[np.ndarray], built: np.ndarray
) -> None:
    for capture, mask in zip(captures, skipped, strict=True):
        positions = np.flatnonzero(mask)
        keys = np.fromiter((key_of(capture.ids[int(n)]) for n in positions), np.uint64)
        if len(there := positions[places_in(built["key"], keys) >= 0]):
            raise AgoraError(
                f"--skip names episode {capture.ids[there[0]]}, which {root} already holds, and "
                "shards are never rebuilt: build in another folder"
            )


def _check_one_game(captures: Sequence[Data], root: Folder, config: DatasetConfig) -> None:
    """Refuse captures that differ from each other, or from what the dataset already holds."""
    first, adapter = captures[0].root, captures[0].adapter
    games = [(data.root, data.adapter, data.rate, data.schema) for data in captures]
    if root.exists(HEADER) and (header := read_header(root))["kind"] == "dataset":
        games.append((root, adapter_for(header), header["rate"], header["schema"]))
    for where, other, *_ in games:
        if other.game != adapter.game:
            raise AgoraError(
                f"{first} is of {adapter.game} and {where} of {other.game}: "
                "build a dataset for each"
            )
    if config.draw or config.themes or config.modes or config.events:
        drawing = "--draw-on-read" if config.draw_on_read else "--draw"
        captures[0].need_stream(SCENE, drawing if config.draw else "--theme, --mode or --event")
    if adapter.drawn:  # Its captures may be drawn in different ways, or not at all.
        return
    if not captures[0].has_frames and (config.size or config.stride > 1):
        raise AgoraError(f"{first} has no frames, which --size and --stride call for")
    found = [
        traits(rate, schema | {"streams": built_streams(schema["streams"], config)})
        for *_, rate, schema in games
    ]
    for (where, *_), theirs in zip(games, found, strict=True):
        if difference := first_difference(found[0], theirs):
            name, one, two = difference
            hint = "If only the size differs, choose one with --size; otherwise"
            hint = hint.replace("size", "quality") if "quality" in one + two else hint
            raise AgoraError(
                f"{first} and {where} are not of one game: the {name} is {one} in the first and "
                f"{two} in the second. {hint if name.endswith('stream') else 'Please'} build a "
                "dataset for each"
            )


def _header(
    captures: Sequence[Data], chosen: Sequence[np.ndarray], config: DatasetConfig
) -> tuple[Json, Json]:
    """What the game adds to the dataset's settings, and the dataset's schema."""
    first = next((episode for *_, episode in kept_episodes(captures, chosen, config)), None)
    if first is None:
        raise AgoraError("no episode passes the filters: see `agora info` for what there is")
    adapter, schema = captures[0].adapter, captures[0].schema
    tables = schema["tables"] | {"states": schema["tables"]["states"] | state_columns(captures)}
    streams = ShardLayout(adapter, first, config).describe()
    schema = schema | {"streams": streams, "tables": tables}
    return adapter.dataset_header(schema, config.draw, config.draw_on_read)


def _announce(root: Folder, plan: BuildPlan, built: int, progress: Progress) -> None:
    new = sum(shard.count for shard in plan.shards)
    if plan.duplicates:
        progress.note(f"Dropped {plan.duplicates:,} duplicate episodes.")
    if plan.filtered:
        progress.note(f"The filters leave out {plan.filtered:,} episodes.")
    if built:
        others = built + new - len(plan.order)
        origin = f" ({others:,} that this command does not name)" if others else ""
        progress.note(f"Keeping {built:,} episodes that are already built{origin}; adding {new:,}.")
    if new:
        progress.note(disk_forecast(root, sum(shard.expected_bytes for shard in plan.shards)))
        progress.begin("Building", new, "episodes")
