"""A clip's tables for another game, whose agents and entities come and go."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from agora.dataset.controls import read_recorded, recorded_rows
from agora.store.collection import Data
from agora.store.episode import Episode
from agora.store.games import ACTION_RESULTS
from agora.store.states import conform
from agora.store.streams import Layout

BY_ACTION = ("actions", "reward", "terminated", "truncated")
KEYS = (*BY_ACTION, "present", "occupied")

_EMPTY = {"bool": False, "int64": 0, "double": 0.0, "string": ""}


class RecordedTables:
    """Arrays by tick and slot, with room for the most agents and entities of any episode."""

    def __init__(self, data: Data, keys: Sequence[str]) -> None:
        statistics, space = data.statistics, data.schema["action_space"]
        self._keys, self._agents = keys, statistics["agents"]
        self._entities = max(statistics["entities"], self._agents)
        whole = all(
            one["whole"] and max(one["max"], -one["min"]) < 1 << 63
            for one in statistics["actions"].values()
        )
        self._columns, self._dtype = list(space), np.int64 if whole else np.float32
        taken = (*KEYS, *data.schema["streams"])
        self._states = {
            name: kind
            for name, kind in data.state_columns.items()
            if name in keys and name not in taken
        }

    def read(self, episode: Episode, start: int, length: int) -> dict[str, np.ndarray]:
        return self._read_actions(episode, start, length) | self._read_states(
            episode, start, length
        )

    def _read_actions(self, episode: Episode, start: int, length: int) -> dict[str, np.ndarray]:
        wanted = [key for key in (*BY_ACTION, "present") if key in self._keys]
        if not wanted:
            return {}
        stride, count = episode.stride, len(self._columns)
        first, stop = start * stride, (start + length) * stride
        rows = read_recorded(episode, count, first, stop)
        if rows is None:
            columns = ["tick", "slot", *self._columns, *ACTION_RESULTS]
            layout = Layout((self._agents, len(columns) - 1), "float64", ())
            table = episode.table("actions", columns, first, stop)
            rows = recorded_rows(table, layout, first, stop - first)
        places: dict[str, int | slice] = {"actions": slice(count), "present": -1}
        places |= {name: count + place for place, name in enumerate(ACTION_RESULTS)}
        result = {}
        for key in wanted:
            values = rows[:: stride if key == "present" else 1, :, places[key]]
            dtype = {"actions": self._dtype, "reward": np.float32}.get(key, bool)
            array = np.zeros((len(values), self._agents, *values.shape[2:]), dtype)
            array[:, : values.shape[1]] = values[:, : self._agents]
            by_step = stride > 1 and key != "present"
            result[key] = array.reshape(length, stride, *array.shape[1:]) if by_step else array
        return result

    def _read_states(self, episode: Episode, start: int, length: int) -> dict[str, np.ndarray]:
        if not self._states and "occupied" not in self._keys:
            return {}
        stride, first = episode.stride, start * episode.stride
        stored = [name for name in self._states if name in episode.record["columns"]]
        stop = first + (length - 1) * stride + 1
        table = episode.table("states", ["tick", "slot", *stored], first, stop)
        ticks, slots = table["tick"].to_numpy() - first, table["slot"].to_numpy()
        kept, table = ticks % stride == 0, conform(table, self._states)
        values = {"occupied": slots >= 0} if "occupied" in self._keys else {}
        for name, kind in self._states.items():
            empty = pa.scalar(_EMPTY[kind], pa.type_for_alias(kind))
            values[name] = table[name].fill_null(empty).to_numpy()
        result = {}
        for name, column in values.items():
            blank = "" if column.dtype == object else 0
            result[name] = np.full((length, self._entities), blank, column.dtype)
            result[name][ticks[kept] // stride, np.maximum(slots[kept], 0)] = column[kept]
        return result
