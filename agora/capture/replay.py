"""Playing an episode's stored actions again, and comparing everything that was stored."""

from collections import Counter

import numpy as np

from agora.adapters.dungeon.adapter import derive
from agora.adapters.dungeon.schema import ENGINE, VERSIONS
from agora.base.errors import AgoraError
from agora.capture.play import replay
from agora.engine.drawing import EngineRenderer
from agora.engine.engine import Engine
from agora.media.resize import resize
from agora.store.episode import FRAMES, WALL_GRIDS, Episode
from agora.store.schema import lossy_quality
from agora.world.trajectory import Trajectory


def replay_episode(episode: Episode) -> str | None:
    """Raise AgoraError at the first difference. Return what cannot be replayed, and why."""
    if not episode.has_table("starts"):
        return "not replayed, as it is of another game"
    if reason := _obstacle(episode, "world", "rules"):
        return f"not replayed, as {reason}"
    old_tokens = _obstacle(episode, "world", "tokens")
    other_frames = _obstacle(episode, "renderer", "art") if episode.has_frames else None
    other_frames = "they are lossy" if lossy_quality(episode.record) else other_frames
    streams = set() if old_tokens else set(episode.streams) - {FRAMES if other_frames else None}
    world, tick, start, compared = Engine(), 0, None, Counter[tuple[str, int]]()
    for stored in episode.trajectories():
        if start is not None and bytes(start.data) != bytes(stored.start.data):
            raise AgoraError(f"the state at tick {tick} differs on replay")
        block = replay(world, stored.start, stored.actions)
        _compare_play(stored, block, tick)
        if (copied := episode.entities(tick, tick + block.ticks + 1, 1)) is not None:
            ticks = np.arange(tick, tick + block.ticks + 1)
            _compare("the snapshot", copied, block.entities, ticks)
        for name, view, rows in derive(block, tick, episode.record, streams):
            _compare_rows(episode, name, view, compared[name, view], rows)
            compared[name, view] += len(rows)
        tick, start = tick + block.ticks, world.save()
    reason = old_tokens or other_frames
    return f"its states match, but its frames were not compared, as {reason}" if reason else None


def _obstacle(episode: Episode, part: str, version: str) -> str | None:
    if episode.source.get(part) != ENGINE:
        return f"its {part} was {episode.source.get(part)}"
    found = episode.record.get("versions", {}).get(version)
    if found != VERSIONS[version]:
        return f"it has version {found} of the {version}, and this is {VERSIONS[version]}"
    return None


def _compare_play(stored: Trajectory, block: Trajectory, tick: int) -> None:
    ticks = np.arange(tick, tick + block.ticks + 1)
    for what, field in (("state", "entities"), ("state", "games"), ("outcome", "outcomes")):
        _compare(f"the {what}", getattr(stored, field), getattr(block, field), ticks)
    if stored.events.tobytes() != block.events.tobytes():
        raise AgoraError(f"the events from tick {tick} to {ticks[-1]} differ on replay")


def _compare_rows(episode: Episode, name: str, view: int, first: int, rows: np.ndarray) -> None:
    window, palette = (view, first, first + len(rows)), EngineRenderer().palette
    if name == FRAMES and not np.array_equal(np.asarray(episode.palette), palette):
        stored = episode.frames(*window)
        rows = resize(rows, (stored.shape[2], stored.shape[1]), palette)
    else:
        stored = episode.stream(name, *window)
    what = "the wall grid" if name == WALL_GRIDS else f"view {view}'s {name.removesuffix('s')}"
    stride = 1 if name == WALL_GRIDS else episode.stride
    _compare(what, stored, rows, np.arange(*window[1:]) * stride)


def _compare(what: str, stored: np.ndarray, replayed: np.ndarray, ticks: np.ndarray) -> None:
    rows = [np.asarray(x).view(np.uint8).reshape(len(x), -1) for x in (stored, replayed)]
    differs = (rows[0] != rows[1]).any(axis=1)
    if differs.any():
        raise AgoraError(f"{what} at tick {ticks[differs.argmax()]} differs on replay")
