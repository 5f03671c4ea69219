"""Choosing a dataset's episodes, and dealing them into shards.

Until it is built, an episode is one short row of an array, so that millions can be planned.
"""

import math
import pickle
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import xxhash

from agora.base.documents import Json, digest_of
from agora.base.errors import AgoraError
from agora.dataset.config import DatasetConfig
from agora.store.adapter import Columns
from agora.store.collection import Data
from agora.store.episode import FRAMES, Episode
from agora.store.files.folders import Folder
from agora.store.ids import MOST_EPISODES
from agora.store.schema import EPISODES
from agora.store.tables import STATE_PLACES, wider

SHARD_BYTES = 256_000_000
SHARD_EPISODES = 128
"""At most, so that Parquet footers stay small and short episodes still build in parallel."""

_INDEXED_RATIO, _RGB_RATIO, _LOSSY_RATIO = 22, 2, 40
"""Roughly how much drawn frames shrink, as palette indices, once resized, and as H.264."""
_TABLE_BYTES = 150
"""Of a tick, roughly."""

_BUILT = np.dtype([("origin", "V16"), ("key", "u8")])
_CANDIDATE = np.dtype(
    [*_BUILT.descr, ("capture", "u4"), ("position", "u4"), ("group", "u4"), ("kilobytes", "u4")]
)


@dataclass(frozen=True, slots=True)
class Choice:
    """An episode's own folder or its shard, and its id in the new dataset."""

    folder: Folder
    id: str
    within: str | None = None
    """Its id in that shard."""


class ShardPlan:
    """Its episodes are kept packed, as a plan can have a million of these."""

    __slots__ = ("_packed", "columns", "count", "expected_bytes", "split")

    def __init__(
        self, split: str, columns: Columns, episodes: list[Choice], expected_bytes: int
    ) -> None:
        self.split, self.count, self.expected_bytes = split, len(episodes), expected_bytes
        self.columns = columns
        self._packed = zlib.compress(pickle.dumps(episodes))

    @property
    def episodes(self) -> list[Choice]:
        return pickle.loads(zlib.decompress(self._packed))

    @property
    def name(self) -> str:
        return f"{self.split}-{digest_of([choice.id for choice in self.episodes])[:16]}"


@dataclass
class BuildPlan:
    order: np.ndarray
    """The `key_of` every chosen episode's id, built already or not."""
    duplicates: int
    filtered: int
    shards: list[ShardPlan] = field(default_factory=list)


def origin_of(record: Json, config: DatasetConfig) -> str:
    """Equal for two episodes that would come out the same."""
    if config.draw:
        return digest_of([record["play_digest"], record["slots"]])
    return str(record.get("origin", record["digest"]))


def key_of(name: str) -> int:
    """Stands for an episode's id in less room."""
    return xxhash.xxh3_64_intdigest(name.encode())


def built_episodes(records: Iterable[Json]) -> np.ndarray:
    """What a plan needs to know of the episodes that a dataset has."""
    return np.fromiter(
        ((xxhash.xxh3_128_digest(one["origin"].encode()), key_of(one["id"])) for one in records),
        _BUILT,
    )


def places_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted value first is among the known, or -1."""
    if not len(known):
        return np.full(len(wanted), -1, np.int32)
    order = np.argsort(known, kind="stable")
    places = order.astype(np.int32).take(np.searchsorted(known, wanted, sorter=order), mode="clip")
    places[known[places] != wanted] = -1
    return places


def plan_shards(
    captures: Sequence[Data],
    chosen: Sequence[np.ndarray],
    config: DatasetConfig,
    built: np.ndarray,
    columns: Columns,
) -> BuildPlan:
    """Shards for the episodes that are `chosen`, by a mask for each capture, but not `built`."""
    groups: dict[str, tuple[int, str]] = {}
    rows = np.fromiter(_candidates(captures, chosen, config, groups), _CANDIDATE)
    origins, numbers = rows["origin"].view("S16"), np.arange(len(rows), dtype=np.int32)
    unique = places_in(origins, origins) == numbers
    places = places_in(built["origin"].view("S16"), origins)
    new = numbers[unique & (places < 0)]
    if len(built) + len(new) > MOST_EPISODES:
        raise AgoraError(f"a dataset holds at most {MOST_EPISODES:,} episodes: build several")
    # A policy that is not deterministic gives different episodes under one id.
    keys = rows["key"][new]
    taken = (places_in(built["key"], keys) >= 0) | (places_in(keys, keys) != numbers[: len(new)])
    renamed = set(new[taken].tolist())
    rows["key"][places >= 0] = built["key"][places[places >= 0]]

    def choice(number: int) -> Choice:
        origin, _, capture, position, *_ = rows[number].item()
        name = stored = captures[capture].ids[position]
        if number in renamed:
            name = f"{stored}-{origin[:4].hex()}"
            rows["key"][number] = key_of(name)
        if captures[capture].kind == "dataset":
            return Choice(captures[capture].record(position)[0].folder, name, stored)
        return Choice(captures[capture].root / EPISODES / stored, name)

    splits = [split for _, split in groups.values()]
    shards = [
        ShardPlan(splits[group], columns, [choice(number) for number in members], size)
        for group, members, size in _dealt(rows, new)
    ]
    filtered = sum(len(capture) for capture in captures) - len(rows)
    return BuildPlan(rows["key"][unique], len(rows) - int(unique.sum()), filtered, shards)


def kept_episodes(
    captures: Sequence[Data], chosen: Sequence[np.ndarray], config: DatasetConfig
) -> Iterator[tuple[int, int, Episode]]:
    """Those that pass the filters, each after its capture's number and its position there."""
    for number, (capture, mask) in enumerate(zip(captures, chosen, strict=True)):
        positions = np.flatnonzero(mask)
        for position, episode in zip(positions, capture.episodes(positions), strict=True):
            if config.keeps(episode):
                yield number, int(position), episode


def _candidates(
    captures: Sequence[Data],
    chosen: Sequence[np.ndarray],
    config: DatasetConfig,
    groups: dict[str, tuple[int, str]],
) -> Iterator[tuple[object, ...]]:
    """Episodes of one group may share a shard. `groups` gains the number and split of each."""
    for capture, position, episode in kept_episodes(captures, chosen, config):
        split = config.split_of(episode.record)
        kind = repr([split, episode.views, _picture_kind(episode, config)])
        group, _ = groups.setdefault(kind, (len(groups), split))
        origin = xxhash.xxh3_128_digest(origin_of(episode.record, config).encode())
        kilobytes = min(
            math.ceil(_expected_bytes(captures[capture], episode, config) / 1000), 2**32 - 1
        )
        yield origin, key_of(episode.id), capture, position, group, kilobytes


def _dealt(rows: np.ndarray, numbers: np.ndarray) -> Iterator[tuple[int, Sequence[int], int]]:
    """Each shard's group, rows and bytes.

    A shard closes on what it holds, never on what comes next, so a resumed build makes the same
    shards as an undisturbed one.
    """
    members: dict[int, list[int]] = {}
    sizes: dict[int, int] = {}
    for number in numbers:
        *_, group, kilobytes = rows[number].item()
        members.setdefault(group, []).append(int(number))
        sizes[group] = sizes.get(group, 0) + 1000 * kilobytes
        if sizes[group] >= SHARD_BYTES or len(members[group]) == SHARD_EPISODES:
            yield group, members.pop(group), sizes.pop(group)
    yield from ((group, members[group], sizes[group]) for group in members)


def state_columns(
    captures: Sequence[Data], earlier: Sequence[Mapping[str, str]] = ()
) -> dict[str, str]:
    """The `earlier` state columns and every episode's, at types that hold all their values."""
    columns: dict[str, str] = {}
    for some in (*earlier, *(capture.state_columns for capture in captures)):
        for name in (name for name in some if name not in STATE_PLACES):
            columns[name] = wider(columns.get(name, some[name]), some[name])
    return columns


def frame_size(captures: Sequence[Data], config: DatasetConfig) -> tuple[int, int] | None:
    """The one size of the dataset's frames, if it has any."""
    if config.draw and (drawn := captures[0].adapter.drawn):
        return config.size or (drawn.shape[1], drawn.shape[0])
    without = [capture for capture in captures if not capture.has_frames]
    if without and (config.size or config.stride > 1 or len(without) < len(captures)):
        raise AgoraError(
            f"{without[0].root} has no frames, which other captures, --size or --stride call for: "
            "add --draw to draw them from its states"
        )
    if without or config.size:
        return config.size
    sizes = {tuple(capture.schema["streams"][FRAMES]["shape"][1::-1]) for capture in captures}
    if len(sizes) > 1:
        listed = " and ".join(f"{width}x{height}" for width, height in sorted(sizes))
        raise AgoraError(f"the captures' frames are {listed}: choose one with --size")
    return sizes.pop()


def _picture_kind(episode: Episode, config: DatasetConfig) -> list[object] | None:
    """Episodes share a shard only if their frames have one shape and palette."""
    if config.draw or not episode.has_frames:
        return None
    return [episode.streams[FRAMES].get(key) for key in ("shape", "palette", "lossy")]


def _expected_bytes(data: Data, episode: Episode, config: DatasetConfig) -> int:
    adapter = data.adapter
    files, frames = episode.part.files, episode.views * episode.frame_count
    tables = sum(entry["bytes"] for name, entry in files.items() if name.endswith(".parquet"))
    pictures = sum(entry["bytes"] for entry in files.values()) - tables
    if data.kind == "dataset":  # Those files are a whole shard's.
        tables, pictures = 0, data.statistics["bytes"] * episode.ticks // data.statistics["ticks"]
    source = episode.streams.get(FRAMES)
    if config.draw and (drawn := adapter.drawn):
        source, pictures = drawn.describe(), frames * drawn.row_bytes // _INDEXED_RATIO
    if source and config.size and list(config.size) != source["shape"][1::-1]:
        # Averaged pixels compress worse than the originals, but never to more than their bytes.
        share = math.prod(config.size) / math.prod(source["shape"][:2])
        raw = 3 * math.prod(config.size) * frames
        averaged = max(pictures * share, min(pictures * math.sqrt(share), raw))
        pictures = raw // _RGB_RATIO if source.get("palette") else int(averaged)
    if source and config.quality:
        pictures = min(
            pictures, 3 * math.prod(config.size or source["shape"][:2]) * frames // _LOSSY_RATIO
        )
    thinning = max(config.stride // episode.stride, 1)
    shown, on_read = frames // thinning if source else 0, config.draw_on_read
    if on_read:
        tables, pictures = tables or episode.ticks * _TABLE_BYTES, 0
    return tables + pictures // thinning + adapter.derived_bytes(episode.ticks, shown, on_read)
