"""A shard's copy of everyone's actions as a stream, since a clip needs a few rows of a block.

In agora's own game its rows lie where those of the wall grids do, and an episode's last has no
action. Another game's episode is in it if its record has a `controls_row`.
"""

import numpy as np
import pyarrow as pa

from agora.store.episode import WALL_GRIDS, Episode
from agora.store.games import ACTION_RESULTS
from agora.store.manifests import MANIFEST
from agora.store.streams import Layout, open_stream
from agora.world.state import CHARACTERS
from agora.world.trajectory import Trajectory

CONTROLS = "controls"
CONTROLS_LAYOUT = Layout((CHARACTERS, 4), "int8", ("single", "slot", "field"))
"""Move, aim, button, and whether the slot holds someone."""

_LARGEST_ROW = 8192
"""Bytes. Beyond it, a table with rows for only those who act is the better form."""


def control_rows(block: Trajectory, last: bool) -> np.ndarray:
    rows = np.zeros((block.ticks + last, *CONTROLS_LAYOUT.shape), np.int8)
    actions = np.asarray(block.outcomes)["actions"]
    for place, name in enumerate(("move", "aim", "button")):
        rows[: block.ticks, :, place] = actions[name]
    rows[..., 3] = np.asarray(block.entities)["kind"][: len(rows), :CHARACTERS] != 0
    return rows


def read_controls(episode: Episode, start: int, stop: int) -> np.ndarray:
    """int8 (N, 20, 4), for some ticks of an episode of a dataset."""
    stream, place = open_stream(episode.part, CONTROLS), episode.streams.get(WALL_GRIDS)
    if not place or stream.layout != CONTROLS_LAYOUT or place["row"] + stop > stream.rows:
        raise episode.part.damaged(MANIFEST, f"episode {episode.id} does not fit {CONTROLS}.zarr")
    return stream.read(0, place["row"] + start, place["row"] + stop)


def recorded_layout(first: Episode) -> Layout | None:
    """For each agent: the action's columns, reward, terminated, truncated, and whether it acted."""
    shape = (len(first.agents), len(first.action_columns) + len(ACTION_RESULTS) + 1)
    layout = Layout(shape, "float64", CONTROLS_LAYOUT.axes)
    return None if layout.row_bytes > _LARGEST_ROW or CONTROLS in first.streams else layout


def recorded_rows(actions: pa.Table, layout: Layout, start: int, ticks: int) -> np.ndarray:
    """From a block's actions, less their `episode` column."""
    tick, slot, *columns = (column.to_numpy() for column in actions.columns)
    rows = np.zeros((ticks, *layout.shape))
    rows[tick - start, slot] = np.stack([*columns, np.ones(len(tick))], axis=1)
    return rows


def read_recorded(episode: Episode, columns: int, start: int, stop: int) -> np.ndarray | None:
    """float64 (N, agents, columns + 4), or None if only the table has this episode's actions."""
    if (row := episode.record.get("controls_row")) is None:
        return None
    stream = open_stream(episode.part, CONTROLS)
    fits = type(row) is int and 0 <= row <= stream.rows - stop
    if not fits or stream.layout.shape[1:] != (columns + len(ACTION_RESULTS) + 1,):
        raise episode.part.damaged(MANIFEST, f"episode {episode.id} does not fit {CONTROLS}.zarr")
    return stream.read(0, row + start, row + stop)
