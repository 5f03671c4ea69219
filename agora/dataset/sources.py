"""What a build takes over from the datasets among its sources: their stride and their splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agora.base.errors import AgoraError
from agora.dataset.config import DatasetConfig, split_key
from agora.dataset.index import shard_records
from agora.dataset.planning import kept_episodes
from agora.dataset.where import Condition, event_names
from agora.store.collection import Data
from agora.store.files.folders import Folder
from agora.store.schema import DRAWN_ON_READ


def fitted_to_sources(
    config: DatasetConfig, sources: Sequence[Data], root: Folder
) -> DatasetConfig:
    if config.where is not None:
        Condition(config.where, event_names(sources[0]))
    if drawn := [source for source in sources if DRAWN_ON_READ in source.schema]:
        config = _drawn_like(drawn[0], config, alone=len(drawn) == len(sources))
    if config.quality and not (config.draw or sources[0].has_frames):
        raise AgoraError(f"{sources[0].root} has no frames, which --quality calls for")
    if not (config.quality or config.draw) and len({source.lossy for source in sources}) > 1:
        raise AgoraError(
            "the sources' frames are of different qualities: choose one with --quality"
        )
    if not (config.quality or config.draw):
        config = replace(config, quality=sources[0].lossy)
    if not (datasets := [source for source in sources if source.kind == "dataset"]):
        return config
    if any(source.root == root for source in datasets):
        raise AgoraError(f"{root} cannot be built from itself: name another --out")
    if config.stride == 1 and not config.draw:
        config = replace(config, stride=max(source.settings["stride"] for source in datasets))
    for source in () if config.draw else datasets:
        if config.stride % (stride := source.settings["stride"]):
            raise AgoraError(
                f"{source.root} keeps one frame in {stride}, so --stride must be a multiple of that"
            )
    shares = {name: datasets[0].settings[name] for name in ("val", "test")}
    return config if config.resplit else replace(config, **shares)


def _drawn_like(source: Data, config: DatasetConfig, alone: bool) -> DatasetConfig:
    """What is drawn on read keeps its size and stride, and unless told otherwise stays so."""
    if not (config.draw or alone):
        raise AgoraError(
            f"{source.root} is drawn on read, and other sources are not: "
            "give --draw or --draw-on-read"
        )
    size, stride = source.settings["size"], source.settings["stride"]
    lossy = config.quality not in (None, "lossless")
    return replace(
        config,
        size=config.size or (size and tuple(size)),
        stride=config.stride if config.stride > 1 else stride,
        draw=True,
        draw_on_read=config.draw_on_read or not (config.draw or lossy),
    )


def check_kept_splits(
    root: Folder, sources: Sequence[Data], chosen: Sequence[np.ndarray], config: DatasetConfig
) -> None:
    """Datasets that were split differently may hold one group in two splits, which would leak."""
    if all(source.kind == "capture" for source in sources):
        return
    splits = {split_key(record): record["split"] for record in shard_records(root)}
    for *_, episode in kept_episodes(sources, chosen, config) if splits or len(sources) > 1 else ():
        split = config.split_of(episode.record)
        if (other := splits.setdefault(split_key(episode.record), split)) != split:
            raise AgoraError(
                f"episode {episode.id} would be in {split}, and its {sources[0].adapter.group} is "
                f"also in {other}: give --val and --test, to split all anew in a new folder"
            )
