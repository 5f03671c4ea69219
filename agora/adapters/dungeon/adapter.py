"""The dungeon's adapter: its statistics, and what a dataset derives from its states."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from agora.adapters.dungeon import coverage
from agora.adapters.dungeon.camera import Camera, shown_ticks
from agora.adapters.dungeon.episode import DungeonEpisode
from agora.adapters.dungeon.schema import ENGINE, OWN_ACTIONS, VERSIONS, game_schema
from agora.adapters.dungeon.snapshots import (
    LAYOUTS,
    MAPS,
    SNAPSHOTS,
    SNAPSHOTS_VERSION,
    snapshot_rows,
)
from agora.base.documents import Json
from agora.engine.drawing import EngineRenderer
from agora.store.adapter import CONTROL_AXES, Adapter, BuiltBlock, Columns
from agora.store.episode import CONTROLS, FRAMES, SCENE, WALL_GRIDS, Episode
from agora.store.schema import DRAWN_ON_READ
from agora.store.streams import Layout, picture_layout
from agora.tokenize.scene import scenes
from agora.tokenize.walls import wall_grids
from agora.world.state import CHARACTERS
from agora.world.trajectory import Trajectory

_CONTROLS = Layout((CHARACTERS, len(OWN_ACTIONS) + 1), "int8", CONTROL_AXES)
_COPY_BYTES, _GRID_BYTES, _SCENE_BYTES = 170, 180, 200


class DungeonAdapter(Adapter):
    episode = DungeonEpisode
    statistics = coverage.CoverageStatistics
    nullable = False
    game, play, group = "agora's own game", "multi-agent play in procedural dungeons", "map"
    coverage = coverage.UNITS
    merges = {"poses": lambda first, second: f"{int(first, 16) | int(second, 16):x}"}

    @property
    def drawn(self) -> Layout:  # type: ignore[override]
        engine = EngineRenderer()
        return picture_layout(engine.size, engine.palette)

    def _picture_digests(self, streams: Json) -> Any:
        return streams.get(FRAMES, {}).get("digest")

    def no_counts(self) -> Json:
        return {"counts": {name: {} for name in (*coverage.UNITS, "endings")}, "poses": "0"}

    def counts(self, record: Json) -> Json:
        return coverage.share_of(record)

    def report(self, totals: Json) -> Json:
        return coverage.report(totals)

    def gaps(self, statistics: Json) -> list[str]:
        gaps = [
            f"missing {name}: {', '.join(keys)}" for name, keys in statistics["missing"].items()
        ]
        seen, possible = statistics["poses"]["seen"], statistics["poses"]["possible"]
        return gaps + [f"missing poses: {possible - seen} of {possible}"] * (seen < possible)

    def dataset_header(self, schema: Json, draw: bool, on_read: bool) -> tuple[Json, Json]:
        versions = {"tokens": VERSIONS["tokens"], "art": VERSIONS["art"] if draw else None}
        needs = {DRAWN_ON_READ: versions} if on_read else {}
        return versions, game_schema(schema["streams"], schema["tables"]) | needs

    def derived_layouts(self, first: Episode, has_frames: bool) -> dict[str, Layout]:
        names = (SCENE, WALL_GRIDS) if has_frames else (WALL_GRIDS,)
        return {name: first.DERIVED[name] for name in names} | {CONTROLS: _CONTROLS} | LAYOUTS

    def copies_record(self, rows: Mapping[str, int]) -> Json:
        places = {"row": rows[SNAPSHOTS], "map_row": rows[MAPS]}
        return {SNAPSHOTS: {"version": SNAPSHOTS_VERSION, **places}}

    def derived_bytes(self, ticks: int, frames: int, on_read: bool) -> int:
        return ticks * _COPY_BYTES + (not on_read) * (ticks * _GRID_BYTES + frames * _SCENE_BYTES)

    def built_record(self, record: Json, columns: Columns, draw: bool) -> Json:
        versions = {name: VERSIONS[name] for name in (("tokens", "art") if draw else ("tokens",))}
        source = record["source"] | {"renderer": ENGINE} if draw else record["source"]
        return record | {"versions": record["versions"] | versions, "source": source}

    def blocks(
        self, episode: Episode, record: Json, derived: Mapping[str, Layout]
    ) -> Iterator[BuiltBlock]:
        assert isinstance(episode, DungeonEpisode)
        level, tick = episode.map, 0
        for number in range(len(episode.record["blocks"])):
            tables = episode.block(number)
            block = episode.trajectory(tables, level, number)
            yield tables, derive(block, tick, record, derived)
            tick += block.ticks


def derive(
    block: Trajectory, tick: int, record: Json, derived: Container[str]
) -> Iterator[tuple[str, int, np.ndarray]]:
    """The next rows of some streams, after their names and views, for a block from `tick` on."""
    if WALL_GRIDS in derived:
        yield WALL_GRIDS, 0, wall_grids(block.start["map"], block.entities[1 if tick else 0 :])
    if CONTROLS in derived:
        yield CONTROLS, 0, _controls(block, last=tick + block.ticks == record["ticks"])
    if SNAPSHOTS in derived:
        yield from snapshot_rows(block, tick)
    camera = Camera(EngineRenderer()) if FRAMES in derived else None
    for ticks in shown_ticks(block, tick, record["stride"]) if camera or SCENE in derived else ():
        scenes_VN = scenes(block.states(ticks), record["slots"])
        if SCENE in derived:
            yield from ((SCENE, view, rows) for view, rows in enumerate(scenes_VN))
        if camera:
            yield from ((FRAMES, view, rows) for view, rows in camera.record(scenes_VN))


def _controls(block: Trajectory, last: bool) -> np.ndarray:
    """An episode's last tick has a row too, so that these rows lie where the wall grids' do."""
    rows = np.zeros((block.ticks + last, *_CONTROLS.shape), np.int8)
    actions = np.asarray(block.outcomes)["actions"]
    for place, name in enumerate(OWN_ACTIONS):
        rows[: block.ticks, :, place] = actions[name]
    rows[..., -1] = np.asarray(block.entities)["kind"][: len(rows), :CHARACTERS] != 0
    return rows
