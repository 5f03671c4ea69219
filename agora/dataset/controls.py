"""A shard's copy of everyone's actions as a stream, since a clip needs a few rows of a block.

Its rows lie where those of the wall grids do. An episode's last row has no action.
"""

import numpy as np

from agora.store.episode import WALL_GRIDS, Episode
from agora.store.manifests import MANIFEST
from agora.store.streams import Layout, open_stream
from agora.world.state import CHARACTERS
from agora.world.trajectory import Trajectory

CONTROLS = "controls"
CONTROLS_LAYOUT = Layout((CHARACTERS, 4), "int8", ("single", "slot", "field"))
"""Move, aim, button, and whether the slot holds someone."""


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
