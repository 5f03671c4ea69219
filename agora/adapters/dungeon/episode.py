"""A stored episode of the dungeon: its map, its states, and the streams that follow from them."""

import functools
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct

from agora.adapters.dungeon.camera import shown_ticks
from agora.adapters.dungeon.on_read import MadeStream, check_versions, drawn, frames_layout
from agora.adapters.dungeon.schema import OWN_ACTIONS
from agora.adapters.dungeon.snapshots import SNAPSHOTS, SNAPSHOTS_VERSION, Snapshots
from agora.adapters.dungeon.tables import NEEDED, from_tables, map_from_table
from agora.base.documents import Count, Json
from agora.base.errors import AgoraError
from agora.engine.drawing import draw
from agora.store.capacity import need_room
from agora.store.episode import FRAMES, ON_READ, SCENE, WALL_GRIDS, Episode
from agora.store.manifests import MANIFEST
from agora.store.streams import Layout, Stream
from agora.store.tables import Tables
from agora.store.validation import Counts, Name, StoredRecord
from agora.tokenize.scene import scenes
from agora.tokenize.tokens import FIELDS, TOKENS
from agora.tokenize.walls import GRID, wall_grids
from agora.world.records import Record
from agora.world.state import CHARACTERS, PLAYERS, State
from agora.world.trajectory import Trajectory


class _DungeonCounts(Struct):
    events: Counts
    kinds: Counts
    animations: Counts
    poses: Annotated[str, Meta(pattern=r"^[0-9a-f]+\Z")]


class _SnapshotRows(Struct):
    version: Count
    row: Count
    map_row: Count


class _DungeonRecord(StoredRecord, kw_only=True):
    theme: Name
    mode: Name
    versions: Json
    counts: _DungeonCounts
    snapshots: _SnapshotRows | None = None


class DungeonEpisode(Episode):
    RECORD = _DungeonRecord
    TABLES = (*NEEDED, "map")
    DERIVED = {
        SCENE: Layout((TOKENS, FIELDS), "int16", ("view", "token", "field")),
        WALL_GRIDS: Layout((CHARACTERS, GRID, GRID), "int8", ("single", "slot", "y", "x")),
    }
    PER_TICK = (WALL_GRIDS,)
    CONTROL_RESULTS = ()
    AGENTS = tuple(f"{'player' if n < PLAYERS else 'character'}_{n}" for n in range(CHARACTERS))

    def stream(
        self, name: str, view: int = 0, start: int = 0, stop: int | None = None
    ) -> np.ndarray:
        if name in self.streams or name not in self.DERIVED:
            return super().stream(name, view, start, stop)
        (start, stop), layout = self._rows(name, view, start, stop), self.DERIVED[name]
        need_room((stop - start) * layout.row_bytes, f"{stop - start:,} rows of {name}")
        if self._snapshots:
            return MadeStream(layout, functools.partial(self._made, name)).read(view, start, stop)
        return self._from_tables(name, view, start, stop)

    def entities(self, start: int, stop: int, stride: int) -> np.ndarray | None:
        if self._snapshots is None:
            return None
        return self._snapshots.read(*self._range(start, stop, self.ticks + 1), stride)["entities"]

    def thumbnail(self, frame: int) -> np.ndarray | None:
        if self.has_frames:
            return super().thumbnail(frame)
        return draw(self.scene(0, frame, frame + 1))[0]

    @property
    def action_columns(self) -> list[str]:
        return list(OWN_ACTIONS)

    @property
    def map(self) -> Record:
        with self.decoding():
            return map_from_table(self.read("map", [0], ["field", "values"]))

    def trajectories(self, start: int = 0) -> Iterator[Trajectory]:
        return (block for _, block in self._blocks_showing(start, self.ticks))

    def restore(self, tick: int) -> State:
        if not 0 <= tick <= self.ticks:
            raise AgoraError(f"episode {self.id} has ticks 0 to {self.ticks}, not {tick}")
        start, block = next(self._blocks_showing(tick, tick))
        return block.state(tick - start)

    def trajectory(self, tables: Tables, level: Record, number: int) -> Trajectory:
        """A block, from its tables."""
        with self.decoding():
            return from_tables(tables, level, self._starts[number], self.record["blocks"][number])

    @property
    def _snapshots(self) -> Snapshots | None:
        rows = self.record.get(SNAPSHOTS)
        if not rows or rows["version"] != SNAPSHOTS_VERSION:
            return None
        return Snapshots(self.part, rows["row"], rows["map_row"], self.ticks)

    def _stream(self, name: str) -> Stream:
        if not (place := self.streams.get(name, {})).get(ON_READ):
            return super()._stream(name)
        check_versions(self.record)
        size = place["shape"][1], place["shape"][0]
        layout = frames_layout(size) if name == FRAMES else self.DERIVED.get(name)
        if not (layout and self._snapshots) or place["row"] or place["shape"] != [*layout.shape]:
            raise self.part.damaged(MANIFEST, f"episode {self.id} cannot draw its {name}")
        return MadeStream(layout, functools.partial(self._made, name))

    def _made(self, name: str, view: int, start: int, stop: int) -> np.ndarray:
        """A few rows of a stream, from the snapshots."""
        assert self._snapshots is not None
        stride = 1 if name == WALL_GRIDS else self.stride
        states = self._snapshots.states(start * stride, (stop - 1) * stride + 1, stride)
        if name == WALL_GRIDS:
            return wall_grids(states["map"][0], states["characters"])
        [shown] = scenes(states, [self.slots[view]])
        return drawn(shown, self.size) if name == FRAMES and self.size else shown

    def _from_tables(self, name: str, view: int, start: int, stop: int) -> np.ndarray:
        layout, stride = self.DERIVED[name], 1 if name == WALL_GRIDS else self.stride
        first, last = start * stride, (stop - 1) * stride
        pieces = [np.zeros((0, *layout.shape), layout.dtype)]
        for tick, block in self._blocks_showing(first, last):
            for ticks in shown_ticks(block, tick, stride):
                if not len(wanted := ticks[(first <= tick + ticks) & (tick + ticks <= last)]):
                    continue
                if name == SCENE:
                    pieces.append(scenes(block.states(wanted), [self.slots[view]])[0])
                else:
                    entities = block.entities[wanted[0] : wanted[-1] + 1]
                    pieces.append(wall_grids(block.start["map"], entities))
        return np.concatenate(pieces)

    def _blocks_showing(self, first: int, last: int) -> Iterator[tuple[int, Trajectory]]:
        level = self.map
        for number in range(self._block_of(first), self._block_of(last) + 1):
            tables = {name: self.read(name, [number], NEEDED[name]) for name in NEEDED}
            yield self._starts[number], self.trajectory(tables, level, number)

    @property
    def _controls_row(self) -> int | None:
        """They lie where a dataset's snapshots or wall grids do. A capture has neither."""
        return (self.record.get(SNAPSHOTS) or self.streams.get(WALL_GRIDS, {})).get("row")

    def _action_table(self, names: list[str], start: int, stop: int) -> pa.Table:
        return super()._action_table([*names, "id"], start, stop)

    def _acted(self, table: pa.Table) -> np.ndarray:
        """An empty slot has rows too, which say whether someone joins."""
        return table["id"].to_numpy() != 0

    def _no_stream(self, name: str) -> AgoraError:
        hint = ": capture without --no-frames, or build with --draw" if name == FRAMES else ""
        return AgoraError(f"episode {self.id} has no {name}{hint}")
