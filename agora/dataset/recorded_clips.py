"""A clip's tables for another game, whose agents and entities come and go."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agora.store.collection import Data
from agora.store.episode import Episode
from agora.store.states import conform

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
        wanted = [key for key in BY_ACTION if key in self._keys]
        if not wanted and "present" not in self._keys:
            return {}
        stride, first = episode.stride, start * episode.stride
        columns = [n for key in wanted for n in (self._columns if key == "actions" else [key])]
        table = episode.table("actions", ["tick", "slot", *columns], first, first + length * stride)
        places = table["tick"].to_numpy() - first, table["slot"].to_numpy()

        def spread(values: Any, dtype: type, *inner: int) -> np.ndarray:
            array: np.ndarray = np.zeros((length * stride, self._agents, *inner), dtype)
            array[places] = values
            return array.reshape(length, stride, *array.shape[1:]) if stride > 1 else array

        result = {}
        for key in wanted:
            if key == "actions":
                values = np.stack([table[name].to_numpy() for name in self._columns], axis=-1)
                result[key] = spread(values, self._dtype, len(self._columns))
            else:
                result[key] = spread(table[key].to_numpy(), np.float32 if key == "reward" else bool)
        if "present" in self._keys:
            present = spread(True, bool)
            result["present"] = present[:, 0].copy() if stride > 1 else present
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
