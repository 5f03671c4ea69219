"""Windows of episodes: where they lie, and reading one as arrays. `Clips` and training share it."""

import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agora.base.errors import AgoraError
from agora.store.collection import Data
from agora.store.episode import FRAMES, Episode
from agora.store.tables import ACTION_RESULTS, conform

INDICES = "indices"
"""The frames as stored, where they are indices into the episode's palette."""
ACTED = "actions:present"
"""As "present", but for every tick, like the actions."""
BY_ACTION = ("actions", *ACTION_RESULTS)
"""Keys with a row for every tick, which a stride groups by frame."""

PLACE_KEYS = ("episode", "view", "start")
"""Those that say where a clip lies."""

_OPEN_EPISODES = 1024
"""Whose records are remembered, since checking one takes as long as reading a clip of states."""
_EMPTY = {"bool": False, "string": ""}


class Window(NamedTuple):
    episode: Episode
    view: int
    start: int
    """Its first frame."""


class Windows:
    """Every run of `length` steps within one episode of a split, for each view or once for all.

    Memory grows with the episodes, not with the frames.
    """

    def __init__(self, data: Data, split: str | None, length: int, each_view: bool = True) -> None:
        self._data, self._positions = data, np.asarray(data.positions(split), np.int32)
        where = f"the {split} split of {data.root}" if split else data.root
        if not len(self._positions):
            raise AgoraError(f"{where} has no episodes")
        frames, views = data.lengths(split)
        steps = frames.astype(np.int64) - 1
        if steps.max() < length:
            raise AgoraError(
                f"no episode has room for a clip of {length}: the most is {steps.max()}, in {where}"
            )
        if not each_view and views.min() != views.max():
            raise AgoraError(
                f'views="all" needs one number of views, and these episodes have from '
                f"{views.min()} to {views.max()}"
            )
        self._opened: dict[int, Episode] = {}
        self._starts = np.maximum(steps - length + 1, 0, out=steps)
        self._ends = np.cumsum(self._starts * (views if each_view else 1))

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, index: int) -> Window:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there are {len(self)} clips, so there is no clip {index}")
        index = operator.index(index) % len(self)
        number = int(np.searchsorted(self._ends, index, side="right"))
        before = int(self._ends[number - 1]) if number else 0
        view, start = divmod(index - before, int(self._starts[number]))
        if (episode := self._opened.get(number)) is None:
            self._opened = self._opened if len(self._opened) < _OPEN_EPISODES else {}
            episode = self._opened[number] = self._data[int(self._positions[number])]
        return Window(episode, view, start)


class ClipReader:
    """Reads windows as arrays, with room for the most agents and entities of any episode.

    Time comes first. A stream of pictures then has an axis of the views that were asked for, and
    everything else an axis of slots. At a stride of K above 1, BY_ACTION has an axis of K between.
    """

    def __init__(self, data: Data) -> None:
        statistics, tables = data.statistics, data.schema["tables"]
        episode = data.adapter.episode
        self.streams = list(dict.fromkeys([*data.schema["streams"], *episode.DERIVED]))
        self.by_view = [name for name in self.streams if name not in episode.PER_TICK]
        self._results = [name for name in ACTION_RESULTS if name in tables["actions"]]
        own = [*self.streams, "actions", *self._results, "present", "occupied"]
        self._types, self._columns = data.state_columns, dict[str, str]()
        """The state columns by their keys. One that is named as a key of ours gets a prefix."""
        for name in self._types:
            key = name
            while key in (*own, *PLACE_KEYS) or (key != name and key in self._types):
                key = f"state.{key}"
            self._columns[key] = name
        self.keys = [*own, *self._columns]
        self._action_columns, self._agents = list(data.schema["action_space"]), data.agents
        self._entities = max(statistics.get("entities", 0), self._agents)
        # Where the schema fixes the agents' slots, later ones are no part of a clip.
        self._slots = self._agents if "slots" in data.schema else np.inf
        whole = all(
            one["whole"] and max(one["max"], -one["min"]) < 1 << 63
            for one in statistics.get("actions", {}).values()
        )
        self._dtypes = {"actions": np.int64 if whole else np.float32, "reward": np.float32}

    def read(
        self,
        episode: Episode,
        views: Sequence[int],
        start: int,
        length: int,
        keys: Collection[str],
        final: bool = False,
    ) -> dict[str, np.ndarray]:
        """`length` frames from `start` on, and the actions taken from each.

        With `final`, also the frame and the state that the last action led to.

        For pictures alone, `start` may be negative: the first frame stands in for any before it.
        """
        clip = {
            key: self._pictures(episode, key, views, start, start + length + final)
            for key in keys
            if key in self.by_view or (key == INDICES and key not in self.keys)
        }
        stride = episode.stride
        first, stop = start * stride, (start + length) * stride
        with episode.decoding():
            for key in set(episode.PER_TICK).intersection(keys):
                rows = episode.stream(key, 0, first, stop + 1 if final else stop - stride + 1)
                clip[key] = np.ascontiguousarray(rows[::stride])
            clip |= self._actions(episode, first, stop, keys)
            return clip | self._states(episode, first, length + final, keys)

    def _pictures(
        self, episode: Episode, key: str, views: Sequence[int], start: int, stop: int
    ) -> np.ndarray:
        if start < 0:
            return self._pictures(episode, key, views, 0, stop)[np.arange(start, stop).clip(0)]
        if key == FRAMES:
            height, width = episode.layout(FRAMES).shape[:2]
            frames = np.empty((stop - start, len(views), height, width, 3), np.uint8)
            for place, view in enumerate(views):
                episode.frames(view, start, stop, out=frames[:, place])
            return frames
        name = key if key in self.by_view else FRAMES
        rows = [episode.stream(name, view, start, stop) for view in views]
        return rows[0][:, None] if len(rows) == 1 else np.stack(rows, axis=1)

    def _actions(
        self, episode: Episode, first: int, stop: int, keys: Collection[str]
    ) -> dict[str, np.ndarray]:
        results, count = [name for name in self._results if name in keys], len(self._action_columns)
        places: dict[str, int | slice] = {"actions": slice(count), "present": -1, ACTED: -1}
        places |= {name: count + place for place, name in enumerate(results)}
        if not (wanted := [key for key in places if key in keys]):
            return {}
        rows, stride = episode.controls(self._action_columns, results, first, stop), episode.stride
        clip = {}
        for key in wanted:
            values = rows[:: stride if key == "present" else 1, : self._agents, places[key]]
            shape = (len(values), self._agents, *values.shape[2:])
            clip[key] = np.zeros(shape, self._dtypes.get(key, bool))
            clip[key][:, : values.shape[1]] = values
            if stride > 1 and key != "present":
                clip[key] = clip[key].reshape(-1, stride, *shape[1:])
        return clip

    def _states(
        self, episode: Episode, first: int, length: int, keys: Collection[str]
    ) -> dict[str, np.ndarray]:
        names = {self._columns[key]: key for key in keys if key in self._columns}
        types = {name: self._types[name] for name in names}
        if not types and "occupied" not in keys:
            return {}
        stride = episode.stride
        stop = first + (length - 1) * stride + 1
        if (entities := episode.entities(first, stop, stride)) is not None:
            entities = entities[:, : self._entities]
            occupied = {"occupied": entities["kind"] != 0} if "occupied" in keys else {}
            return occupied | {key: entities[name].copy() for name, key in names.items()}
        stored = [name for name in types if name in episode.record.get("columns", types)]
        table = episode.table("states", ["tick", "slot", *stored], first, stop)
        ticks, slots = table["tick"].to_numpy() - first, table["slot"].to_numpy()
        kept, table = (ticks % stride == 0) & (slots < self._slots), conform(table, types)
        values = {"occupied": slots >= 0} if "occupied" in keys else {}
        for name, column in zip(types, table.columns, strict=True):
            if column.null_count:
                column = column.fill_null(pa.scalar(_EMPTY.get(types[name], 0), column.type))
            values[names[name]] = column.to_numpy()
        clip = {}
        for name, column in values.items():
            blank = "" if column.dtype == object else 0
            clip[name] = np.full((length, self._entities), blank, column.dtype)
            clip[name][ticks[kept] // stride, np.maximum(slots[kept], 0)] = column[kept]
        return clip
