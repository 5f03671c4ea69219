"""One stored episode, of a capture or of a dataset."""

import bisect
import contextlib
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from agora.base.documents import Json, first_wrong
from agora.base.errors import AgoraError
from agora.store.capacity import need_room
from agora.store.manifests import MANIFEST, Part
from agora.store.streams import Layout, Stream, open_stream
from agora.store.tables import ACTION_PLACES, ACTION_RESULTS, ARROW_ERRORS, Tables, open_table
from agora.store.validation import SelfDescribedRecord, StoredRecord

FRAMES, SCENE, WALL_GRIDS = "frames", "scene", "wall_grids"
"""The streams that the public `Episode` has a method for."""
CONTROLS = "controls"
"""A shard's copy of the actions table as a stream, since a clip needs a few rows of a block."""
ON_READ = "on_read"
"""Marks a stream's place in a record, if the stream is not stored but made as it is read."""


class Episode:
    """Named streams and named tables over `ticks` ticks. A game's adapter may extend this class.

    Its attributes come from its record. Files are read on demand, and none is kept open.

    Ranges of frames and scenes count stored frames: frame i shows tick `i * stride`.
    """

    RECORD: ClassVar[type[StoredRecord]] = SelfDescribedRecord
    TABLES: ClassVar[tuple[str, ...]] = ("actions", "states")
    DERIVED: ClassVar[Mapping[str, Layout]] = {}
    """Streams that follow from the tables, and so can be read even where they are not stored."""
    PER_TICK: ClassVar[tuple[str, ...]] = ()
    """Streams with a row for every tick whatever the stride, and an axis of slots, not views."""
    CONTROL_RESULTS: ClassVar[tuple[str, ...]] = tuple(ACTION_RESULTS)
    """The columns that follow the action's own in CONTROLS."""
    AGENTS: ClassVar[tuple[str, ...]] = ()
    """Their names, where the record has none."""

    def __init__(self, part: Part, record: Json, file: str = MANIFEST) -> None:
        self.part, self.record = part, record
        if key := first_wrong(record, self.RECORD) or self._inconsistent():
            raise part.damaged(file, f"it does not describe an episode: see its {key}")
        self.id: str = record["id"]
        self.ticks: int = record["ticks"]
        self.slots: tuple[int, ...] = tuple(record["slots"])
        """The slot that each view follows."""
        self.stride: int = record["stride"]
        self.digest: str = record["digest"]
        self.source: Json = record["source"]
        self.siblings: list[str] = record["siblings"]
        self.metadata: Json = record["metadata"]
        self.streams: dict[str, Json] = dict(record["streams"])
        self._starts = [0, *itertools.accumulate(record["blocks"])]
        self.theme: str | None = record.get("theme")
        self.mode: str | None = record.get("mode")
        self.seed: int | None = record.get("seed")
        """Of the map."""
        self.split: str | None = record.get("split")
        self.end: str | None = record.get("end")
        self.agents: tuple[str, ...] = tuple(record.get("agents", self.AGENTS))
        """Their names, by slot."""
        self.group: str | None = record.get("group")

    def __repr__(self) -> str:
        about = f"{self.theme}, {self.mode}, " if self.theme else ""
        return f"<Episode {self.id}: {about}{self.ticks} ticks>"

    @property
    def views(self) -> int:
        return len(self.slots)

    @property
    def frame_count(self) -> int:
        """Frames, or scenes, in each view."""
        return self.ticks // self.stride + 1

    def has_stream(self, name: str) -> bool:
        return name in self.streams or name in self.DERIVED

    def has_table(self, name: str) -> bool:
        return name in self.TABLES

    @property
    def has_frames(self) -> bool:
        return self.has_stream(FRAMES)

    @property
    def has_scenes(self) -> bool:
        return self.has_stream(SCENE)

    @property
    def size(self) -> tuple[int, int] | None:
        """The frames' width and height."""
        if not self.has_frames:
            return None
        height, width = self.streams[FRAMES]["shape"][:2]
        return width, height

    @property
    def palette(self) -> np.ndarray | None:
        """uint8 (256, 3), where frames are stored as indices."""
        return self._stream(FRAMES).palette if self.has_frames else None

    def layout(self, name: str) -> Layout:
        """A stream's, once its file has borne out the record."""
        return self._stream(name).layout

    def frames(
        self, view: int = 0, start: int = 0, stop: int | None = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """uint8 (N, H, W, 3), written into `out` if that is given."""
        stream = self._stream(FRAMES)
        first, last = self._rows(FRAMES, view, start, stop)
        shape = (last - first, *stream.layout.shape[:2], 3)
        if out is None:
            need_room(math.prod(shape), f"{shape[0]:,} frames")
            out = np.empty(shape, np.uint8)
        elif out.shape != shape or out.dtype != np.uint8 or not out[:1].flags.c_contiguous:
            raise AgoraError(f"out must be uint8 of shape {shape}, with each frame contiguous")
        for where, rows in stream.pieces(view, first, last):
            if stream.palette is None:
                out[where] = rows.reshape(*rows.shape[:3], -1)[..., :3]  # grey and RGBA too
            else:
                from agora.media.palette import expand  # It loads Numba.

                expand(rows, stream.palette, out[where])
        return out

    def indices(self, view: int = 0, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Frames as indices into `palette`: uint8 (N, H, W)."""
        if self._stream(FRAMES).palette is None:
            raise AgoraError(f"episode {self.id} stores RGB frames, not indices: use frames()")
        return self.stream(FRAMES, view, start, stop)

    def stream(
        self, name: str, view: int = 0, start: int = 0, stop: int | None = None
    ) -> np.ndarray:
        """Rows of any stream, as stored."""
        return self._stream(name).read(view, *self._rows(name, view, start, stop))

    def scene(self, view: int = 0, start: int = 0, stop: int | None = None) -> np.ndarray:
        """int16 (N, 342, F)"""
        return self.stream(SCENE, view, start, stop)

    def wall_grids(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """int8 (N, 20, 11, 11), one for every tick whatever the stride."""
        return self.stream(WALL_GRIDS, 0, start, stop)

    def thumbnail(self, frame: int) -> np.ndarray | None:
        """The first view's picture, if there is any way to one."""
        return self.frames(0, frame, frame + 1)[0] if self.has_frames else None

    def entities(self, start: int, stop: int, stride: int) -> np.ndarray | None:
        """Some ticks' states as records (ticks, slots), if they are at hand without the table."""
        return None

    @property
    def stored_streams(self) -> list[str]:
        return [name for name, place in self.streams.items() if not place.get(ON_READ)]

    @property
    def actions(self) -> pa.Table:
        return self.table("actions")

    @property
    def states(self) -> pa.Table:
        return self.table("states")

    @property
    def events(self) -> pa.Table:
        if self.has_table("events"):
            return self.table("events")
        return self.table("actions", ["episode", "tick"], 0, 0)

    @property
    def action_columns(self) -> list[str]:
        """The columns of `actions` that make up an action, in the action space's order."""
        others = ACTION_PLACES | ACTION_RESULTS
        return [name for name in open_table(self.part, "actions").names if name not in others]

    def action_array(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """float64 (ticks, agents, columns), with NaN where an agent is absent."""
        rows = self.controls(self.action_columns, (), *self._range(start, stop, self.ticks))
        return np.where(rows[..., -1:], rows[..., :-1], np.float64("nan"))

    def controls(
        self, columns: Sequence[str], results: Sequence[str], start: int, stop: int
    ) -> np.ndarray:
        """(ticks, slots, fields): the action's `columns`, some `results`, and whether it acted."""
        names, stored = [*columns, *results], [*columns, *self.CONTROL_RESULTS]
        need_room(8 * (stop - start) * len(self.agents) * len(names), f"{stop - start:,} actions")
        row = self._controls_row
        if row is None or not set(results) <= set(self.CONTROL_RESULTS):
            with self.decoding():
                return self.by_slot(self._action_table(names, start, stop), names, start, stop)
        stream = open_stream(self.part, CONTROLS)
        fits = type(row) is int and 0 <= row <= stream.rows - stop
        slots, *fields = stream.layout.shape
        if not fits or fields != [len(stored) + 1] or slots < len(self.agents):
            raise self.part.damaged(MANIFEST, f"episode {self.id} does not fit {CONTROLS}.zarr")
        rows = stream.read(0, row + start, row + stop)[:, : len(self.agents)]
        kept = [*range(len(columns)), *(stored.index(name) for name in results), -1]
        return rows[..., kept]

    def by_slot(self, table: pa.Table, names: Sequence[str], start: int, stop: int) -> np.ndarray:
        """Columns of the actions table as float64 (ticks, slots, columns + 1), as in CONTROLS."""
        rows = np.zeros((stop - start, len(self.agents), len(names) + 1))
        values = [*(table[name].to_numpy() for name in names), self._acted(table)]
        rows[table["tick"].to_numpy() - start, table["slot"].to_numpy()] = np.stack(values, axis=1)
        return rows

    def table(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> pa.Table:
        """A table's rows from tick `start` up to `stop`."""
        known = open_table(self.part, name).names
        if unknown := [column for column in columns or () if column not in known]:
            raise AgoraError(f"{name} has no column {unknown[0]!r}; it has {', '.join(known)}")
        start, stop = self._range(start, stop, self.ticks + 1)
        # A block holds the actions from its first tick on, and the states after it.
        blocks = range(self._block_of(start), self._block_of(stop) + 1)
        if (start, stop) == (0, self.ticks + 1):
            return self.read(name, blocks, columns)
        wanted = list(columns or known)
        table = self.read(name, blocks, list(dict.fromkeys(["tick", *wanted])))
        with self.decoding():
            first, last = np.searchsorted(table["tick"].to_numpy(), [start, stop])
            return table.slice(first, last - first).select(wanted)

    def read(
        self, name: str, blocks: Sequence[int], columns: Sequence[str] | None = None
    ) -> pa.Table:
        """A table's rows in some of this episode's blocks."""
        first = self.record.get("first_block", 0)
        return open_table(self.part, name).read([first + block for block in blocks], columns)

    def block(self, number: int) -> Tables:
        """One block of every table, less the `episode` column."""
        return {
            name: self.read(name, [number], open_table(self.part, name).names[1:])
            for name in self.TABLES
        }

    @property
    def map(self) -> Any:
        """The map, with `ground`, `structure`, `solid` and `light` as arrays indexed [y, x]."""
        raise self._lacks("map")

    def trajectories(self, start: int = 0) -> Iterator[Any]:
        """The consecutive blocks in which the episode was written, from the one with a tick on."""
        raise self._lacks("engine states")

    def restore(self, tick: int) -> Any:
        """The state at a tick, from which any `World` can continue."""
        raise self._lacks("engine state to restore")

    @contextlib.contextmanager
    def decoding(self) -> Iterator[None]:
        """Round the use of tables that passed their checksums, and yet may hold anything."""
        try:
            yield
        except (*ARROW_ERRORS, TypeError, AttributeError) as error:
            raise AgoraError(
                f"{self.part.folder} is damaged: the tables of episode {self.id} do not fit "
                f"its record or each other ({error})"
            ) from None

    def _inconsistent(self) -> str | None:
        """A key of the record that contradicts the others."""
        record = self.record
        if sum(record["blocks"]) != record["ticks"]:
            return "blocks"
        for name, place in record["streams"].items():
            stride = 1 if name in self.PER_TICK else record["stride"]
            if place["rows"] != record["ticks"] // stride + 1:
                return "streams"
        frames = record["streams"].get(FRAMES)
        if frames and (
            frames["dtype"] != "uint8" or frames["shape"][2:] not in ([], [1], [3], [4])
        ):
            return "streams"
        return "slots" if max(record["slots"]) >= len(record.get("agents", self.AGENTS)) else None

    @property
    def _controls_row(self) -> int | None:
        return self.record.get("controls_row")

    def _action_table(self, names: list[str], start: int, stop: int) -> pa.Table:
        return self.table("actions", ["tick", "slot", *names], start, stop)

    def _acted(self, table: pa.Table) -> np.ndarray:
        return np.ones(len(table))

    def _lacks(self, what: str) -> AgoraError:
        return AgoraError(
            f"episode {self.id} is of another game, so it has no {what}: "
            "use its frames, actions and states"
        )

    def _no_stream(self, name: str) -> AgoraError:
        if name in (SCENE, WALL_GRIDS):
            return self._lacks(f"{name} stream")
        streams = ", ".join(self.streams) or "none"
        return AgoraError(f"episode {self.id} has no {name}: its streams are {streams}")

    def _block_of(self, tick: int) -> int:
        """The block that holds a tick's state."""
        return min(max(bisect.bisect_left(self._starts, tick) - 1, 0), len(self._starts) - 2)

    def _stream(self, name: str) -> Stream:
        if name not in self.streams:
            raise self._no_stream(name)
        stream, place = open_stream(self.part, name), self.streams[name]
        layout, declared = stream.layout, self.DERIVED.get(name, stream.layout)
        described = {(one.shape, one.dtype) for one in (layout, declared)}
        if (
            place["row"] + place["rows"] > stream.rows
            or described != {(tuple(place["shape"]), place["dtype"])}
            or stream.views != self._views_of(name)
        ):
            raise self.part.damaged(MANIFEST, f"episode {self.id} does not fit {name}.zarr")
        return stream

    def _views_of(self, name: str) -> int:
        return 1 if name in self.PER_TICK else self.views

    def _rows(self, name: str, view: int, start: int, stop: int | None) -> tuple[int, int]:
        """A range's rows in the stream's file, or if it is not stored, in the episode."""
        if view not in range(views := self._views_of(name)):
            raise AgoraError(f"episode {self.id} has views 0 to {views - 1}, not {view}")
        first = self.streams.get(name, {}).get("row", 0)
        count = self.ticks + 1 if name in self.PER_TICK else self.frame_count
        start, stop = self._range(start, stop, count)
        return first + start, first + stop

    def _range(self, start: int, stop: int | None, count: int) -> tuple[int, int]:
        start, stop = operator.index(start), count if stop is None else operator.index(stop)
        if not 0 <= start <= stop <= count:
            raise AgoraError(
                f"episode {self.id} has {count} rows: start={start}, stop={stop} is outside them"
            )
        return start, stop
