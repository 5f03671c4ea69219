"""The one shard builder: episodes, resized and strided, with their derived streams."""

import itertools
from collections.abc import Callable

import numpy as np

from agora.adapters.opening import adapter_for
from agora.base.documents import Json, digest_of
from agora.dataset.config import DatasetConfig
from agora.dataset.planning import Choice, ShardPlan, origin_of
from agora.media.resize import resize, resize_stream
from agora.store.adapter import Adapter
from agora.store.catalog import RECORDS, record_lines, shard_episodes
from agora.store.episode import CONTROLS, FRAMES, ON_READ, Episode
from agora.store.files.folders import Folder
from agora.store.games import layout_of
from agora.store.manifests import Part
from agora.store.schema import SHARDS
from agora.store.streams import Layout, open_stream, picture_layout
from agora.store.writer import EpisodeWriter


def built_streams(streams: Json, config: DatasetConfig) -> Json:
    """Streams' descriptions once frames take the config's size and quality. The others are scaled
    as the frames are, and what is lossy stays so."""
    size, built = config.size, dict(streams)
    if size and FRAMES in streams and streams[FRAMES]["shape"][1::-1] != list(size):
        for name, stream in streams.items():
            sides = zip(stream["shape"], size[::-1], streams[FRAMES]["shape"], strict=False)
            channels = [3] if stream.get("palette") else stream["shape"][2:]
            shape = [*(max(round(side * new / old), 1) for side, new, old in sides), *channels]
            built[name] = stream | {"shape": shape, "palette": None}
    if config.quality and FRAMES in streams:
        built[FRAMES] = (
            picture_layout(built[FRAMES]["shape"][1::-1]).at_quality(config.quality).describe()
        )
    return built


class ShardLayout:
    """The streams of a shard, given its first episode."""

    def __init__(self, adapter: Adapter, first: Episode, config: DatasetConfig) -> None:
        drawn = {FRAMES: adapter.drawn} if config.draw and adapter.drawn else {}
        self.copied = [] if drawn else [name for name in first.streams if name not in first.DERIVED]
        self.sources = drawn or {name: first.layout(name) for name in self.copied}
        """The pictures, as they are before any resizing."""
        derived = adapter.derived_layouts(first, FRAMES in self.sources)
        self.derived = drawn | derived
        described = {name: layout.describe() for name, layout in self.sources.items()}
        self.streams = {
            name: self.sources[name]
            if new == described[name]
            else layout_of(
                name, np.broadcast_to(np.zeros((), new["dtype"]), new["shape"])
            ).at_quality(new.get("lossy"))
            for name, new in built_streams(described, config).items()
        } | derived
        self.unlisted = [name for name in derived if name not in first.DERIVED]
        """They only repeat the tables."""
        listed = {name: x for name, x in self.streams.items() if name not in self.unlisted}
        self._described = {name: layout.describe() for name, layout in listed.items()}
        self._on_read = list(listed) if config.draw_on_read else []
        for name in self._on_read:
            del self.streams[name], self.derived[name]

    def describe(self) -> Json:
        return self._described

    def unstored(self, episode: Episode, record: Json) -> Json:
        """The places of the streams that are made on reading. No frame is drawn for its digest."""
        places = {}
        for name in self._on_read:
            rows = episode.ticks // (1 if name in episode.PER_TICK else record["stride"]) + 1
            digest = digest_of([self._described[name], record["versions"], record["play_digest"]])
            places[name] = {"row": 0, "rows": rows, **self._described[name], "digest": digest}
        return {name: place | {ON_READ: True} for name, place in places.items()}


def build_shard(
    root: Folder, plan: ShardPlan, config: DatasetConfig, episode_done: Callable[[], None]
) -> None:
    choices, records = plan.episodes, list[Json]()
    opened = map(_Opener(), choices)
    adapter = adapter_for((first := next(opened)).record)
    layout, place = ShardLayout(adapter, first, config), f"{SHARDS}/{plan.name}"
    with EpisodeWriter(root, place, adapter, layout.streams, first.slots) as writer, root.writing():
        for choice, episode in zip(choices, itertools.chain([first], opened), strict=True):
            record = adapter.built_record(episode.record, plan.columns, config.draw) | {
                "origin": origin_of(episode.record, config),
                "first_block": writer.blocks,
                "stride": config.stride,
                "split": plan.split,
            }
            writer.begin(choice.id, record)
            records.append(_add_episode(writer, adapter, episode, layout))
            episode_done()
        writer.draft.put(RECORDS, record_lines(records))
        writer.publish({})


class _Opener:
    """It keeps the records of the last shard that it was asked about."""

    def __init__(self) -> None:
        self._shard: Folder | None = None
        self._episodes: dict[str, Episode] = {}

    def __call__(self, choice: Choice) -> Episode:
        part = Part(choice.folder)
        if choice.within is None:
            record = part.manifest()["episode"]
            return adapter_for(record).episode(part, record)
        if self._shard != choice.folder:
            self._episodes = {one.id: one for one, _ in shard_episodes(part, adapter_for)}
            self._shard = choice.folder
        return self._episodes[choice.within]


def _add_episode(
    writer: EpisodeWriter, adapter: Adapter, episode: Episode, layout: ShardLayout
) -> Json:
    def append(name: str, view: int, rows: np.ndarray) -> None:
        stream = writer.streams[name]
        if rows.shape[1:] != stream.layout.shape:
            rows = _resized(name, rows, layout.sources[name], stream.layout)
        stream.append(view, rows)

    derived, stride = dict(layout.derived), writer.record["stride"] // episode.stride
    if CONTROLS in derived and len(episode.agents) > derived[CONTROLS].shape[0]:
        del derived[CONTROLS]
    blocks = adapter.blocks(episode, writer.record, derived)
    for ticks, (tables, pieces) in zip(episode.record["blocks"], blocks, strict=True):
        writer.add_tables(tables, ticks)
        for piece in pieces:
            append(*piece)
    for name in layout.copied:
        source = open_stream(episode.part, name)
        if source.layout == writer.streams[name].layout and stride == 1:
            writer.streams[name].copy_episode(source, episode.streams[name])
            continue
        first = episode.streams[name]["row"]
        for view in range(episode.views):
            for where, rows in source.pieces(view, first, first + episode.frame_count):
                if len(kept := rows[-where.start % stride :: stride]):
                    append(name, view, kept)
    ended = (name for name in layout.unlisted if name in derived)
    copies = adapter.copies_record({x: writer.streams[x].end_episode()["row"] for x in ended})
    return writer.end(layout.unlisted, layout.unstored(episode, writer.record), **copies)


def _resized(name: str, rows: np.ndarray, source: Layout, target: Layout) -> np.ndarray:
    size = target.shape[1], target.shape[0]
    if source.palette:
        return resize(rows, size, np.frombuffer(source.palette, np.uint8).reshape(-1, 3))
    if target.lossy:  # from grey or RGBA too
        rows = rows.reshape(*rows.shape[:3], -1)[..., :3]
        rows = np.ascontiguousarray(np.broadcast_to(rows, (*rows.shape[:3], 3)))
    return resize_stream(rows, size, colours=name == FRAMES)
