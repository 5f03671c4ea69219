"""Choosing a dataset's episodes, and dealing them into shards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from agora.dataset.config import DatasetConfig
from agora.dataset.recorded import state_columns
from agora.errors import AgoraError
from agora.store.collection import Data
from agora.store.episode import Episode
from agora.store.folders import Folder
from agora.store.manifests import Json, digest_of
from agora.store.writer import FRAMES
from agora.tokenize.tokens import HEIGHT, WIDTH

SHARD_BYTES = 256_000_000
SHARD_EPISODES = 128
"""At most, so that Parquet footers stay small and short episodes still build in parallel."""

_EPISODE_BYTES, _TICK_BYTES, _SCENE_BYTES = 15_000, 330, 200
_INDEXED_RATIO, _RGB_RATIO = 22, 2


@dataclass(frozen=True, slots=True)
class Choice:
    """An episode of a capture, and its id in the dataset."""

    folder: Folder
    id: str


@dataclass
class ShardPlan:
    split: str
    columns: dict[str, str]
    """The state columns of another game, and their types."""
    episodes: list[Choice] = field(default_factory=list)
    expected_bytes: int = 0

    @property
    def name(self) -> str:
        return f"{self.split}-{digest_of([choice.id for choice in self.episodes])[:16]}"


@dataclass
class Plan:
    shards: list[ShardPlan] = field(default_factory=list)
    order: dict[str, int] = field(default_factory=dict)
    """The place of every chosen episode's id, built already or not."""
    duplicates: int = 0
    filtered: int = 0


def origin_of(record: Json, config: DatasetConfig) -> str:
    """Equal for two episodes that would come out the same."""
    return digest_of([record["play_digest"], record["slots"]]) if config.draw else record["digest"]


def plan_shards(captures: Sequence[Data], config: DatasetConfig, built: dict[str, str]) -> Plan:
    """Shards for the episodes not yet `built`, which maps origins to ids.

    A shard closes on what it holds, never on what comes next, so a resumed build makes the same
    shards as an undisturbed one.
    """
    plan, seen, taken = Plan(), set(), set(built.values())
    filling: dict[str, ShardPlan] = {}
    columns = {} if captures[0].has_scenes else state_columns(captures)
    for episode in (episode for capture in captures for episode in capture):
        origin = origin_of(episode.record, config)
        if not config.keeps(episode.record):
            plan.filtered += 1
            continue
        if origin in seen:
            plan.duplicates += 1
            continue
        seen.add(origin)
        # A policy that is not deterministic gives different episodes under one id.
        new_id = f"{episode.id}-{origin[:8]}" if episode.id in taken else episode.id
        name = built.get(origin, new_id)
        plan.order[name] = len(plan.order)
        if origin in built:
            continue
        taken.add(name)
        split = config.split_of(episode.record)
        group = digest_of([split, episode.views, _picture_kind(episode, config)])
        if group not in filling:
            filling[group] = ShardPlan(split, columns)
            plan.shards.append(filling[group])
        shard = filling[group]
        shard.episodes.append(Choice(episode.part.folder, name))
        shard.expected_bytes += _expected_bytes(episode, config)
        if shard.expected_bytes >= SHARD_BYTES or len(shard.episodes) == SHARD_EPISODES:
            del filling[group]
    return plan


def frame_size(captures: Sequence[Data], config: DatasetConfig) -> tuple[int, int] | None:
    """The one size of the dataset's frames, if it has any."""
    if config.draw:
        return config.size or (WIDTH, HEIGHT)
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
    return [episode.streams[FRAMES]["shape"], episode.streams[FRAMES].get("palette")]


def _expected_recorded_bytes(episode: Episode, config: DatasetConfig) -> int:
    files = episode.part.files
    tables = sum(entry["bytes"] for name, entry in files.items() if name.endswith(".parquet"))
    pictures = sum(entry["bytes"] for entry in files.values()) - tables
    if config.size and episode.size and config.size != episode.size:
        # Averaged pixels compress worse than the originals, but never to more than their bytes.
        share = math.prod(config.size) / math.prod(episode.size)
        raw = 3 * math.prod(config.size) * episode.views * episode.frame_count
        pictures = int(max(pictures * share, min(pictures * math.sqrt(share), raw)))
    return tables + pictures // config.stride


def _expected_bytes(episode: Episode, config: DatasetConfig) -> int:
    if not episode.has_scenes:
        return _expected_recorded_bytes(episode, config)
    frames = episode.views * (episode.ticks // config.stride + 1)
    size = _EPISODE_BYTES + episode.ticks * _TICK_BYTES
    if not (config.draw or episode.has_frames):
        return size
    if config.size and config.size != ((WIDTH, HEIGHT) if config.draw else episode.size):
        frame_bytes = 3 * config.size[0] * config.size[1] // _RGB_RATIO
    elif config.draw:
        frame_bytes = WIDTH * HEIGHT // _INDEXED_RATIO
    else:
        frame_bytes = episode.part.total_size // (episode.views * episode.frame_count)
    return size + frames * (frame_bytes + _SCENE_BYTES)
