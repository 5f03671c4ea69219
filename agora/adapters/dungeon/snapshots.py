"""A shard's copy of the states as streams, since a clip needs a few rows of a block's tables.

A row of SNAPSHOTS is one tick's game, entities and recent events, as 16-bit words. All but the
first row of a chunk are differences from the row before. MAPS has a row for each episode.
"""

from collections.abc import Iterator

import numpy as np

from agora.base.errors import AgoraError
from agora.base.kernel import kernel
from agora.store.manifests import MANIFEST, Part
from agora.store.streams import CHUNK_ROWS, Layout, Stream, open_stream
from agora.tokenize.scene import LONGEST_EFFECT
from agora.world.checks import check_states
from agora.world.records import Records, record_type
from agora.world.state import CHARACTERS, ENTITY, EVENT, GAME, RECENT_EVENTS, SLOTS, STATE
from agora.world.terrain import MAP
from agora.world.trajectory import Trajectory

SNAPSHOTS, MAPS, SNAPSHOTS_VERSION = "snapshots", "maps", 1
SNAPSHOT = record_type(game=GAME, entities=(ENTITY, (SLOTS,)), events=(EVENT, (RECENT_EVENTS,)))
LAYOUTS = {
    SNAPSHOTS: Layout((1, SNAPSHOT.itemsize // 2), "int16", ("single", "record", "word")),
    MAPS: Layout((1, MAP.itemsize), "uint8", ("single", "record", "byte")),
}
_AT_ONCE = 256


def snapshot_rows(block: Trajectory, tick: int) -> Iterator[tuple[str, int, np.ndarray]]:
    """The next rows of both streams, for a block that starts at `tick` of its episode."""
    if not tick:
        yield MAPS, 0, np.frombuffer(block.start["map"].tobytes(), np.uint8).reshape(1, 1, -1)
    for start in range(1 if tick else 0, block.ticks + 1, _AT_ONCE):
        ticks = np.arange(start - 1, min(start + _AT_ONCE, block.ticks + 1))
        words = np.zeros((len(ticks), 1, SNAPSHOT.itemsize // 2), np.int16)
        _pack(block.states(ticks.clip(0)), words.view(SNAPSHOT).reshape(-1))
        changing = (tick + ticks[1:]) % CHUNK_ROWS != 0
        yield SNAPSHOTS, 0, words[1:] - words[:-1] * changing[:, None, None]


class Snapshots:
    """Those of one episode."""

    def __init__(self, part: Part, row: int, map_row: int, ticks: int) -> None:
        self._part, self._row, self._map_row, self._ticks = part, row, map_row, ticks

    def read(self, start: int, stop: int, stride: int = 1) -> np.ndarray:
        """SNAPSHOT, for the ticks of that range."""
        stream = self._stream(SNAPSHOTS, self._row, self._ticks + 1)
        words = np.empty((len(range(start, stop, stride)), SNAPSHOT.itemsize // 2), np.int16)
        tick, done = start, 0
        while tick < stop:
            base = tick - tick % CHUNK_ROWS
            end = min(base + CHUNK_ROWS, stop)
            [(_, changes)] = stream.pieces(0, self._row + base, self._row + end)
            done += _add_up(changes, tick - base, stride, words[done:])
            tick = start + done * stride
        return words.view(SNAPSHOT)[:, 0]

    def states(self, start: int, stop: int, stride: int = 1) -> Records:
        """With all that scenes and wall grids show. Older steps and events are left out."""
        level = self._stream(MAPS, self._map_row, 1).read(0, self._map_row, self._map_row + 1)
        snapshots = self.read(start, stop, stride)
        states = np.zeros(len(snapshots), STATE)
        _unpack(snapshots, level.view(MAP).reshape(1), states)
        try:
            check_states(states)
        except AgoraError as error:
            raise self._part.damaged(f"{SNAPSHOTS}.zarr", str(error)) from None
        return states

    def _stream(self, name: str, row: int, rows: int) -> Stream:
        stream = open_stream(self._part, name)
        if stream.layout != LAYOUTS[name] or row % CHUNK_ROWS or row + rows > stream.rows:
            raise self._part.damaged(MANIFEST, f"an episode does not fit {name}.zarr")
        return stream


@kernel
def _add_up(changes: np.ndarray, first: int, stride: int, out: np.ndarray) -> int:
    """Writes every `stride`th sum from row `first` on, and returns how many."""
    count, total = 0, changes[0, 0]
    for row in range(len(changes)):
        if row:
            change = changes[row, 0]
            for word in range(len(total)):
                total[word] += change[word]
        if row == first + count * stride:
            kept = out[count]
            for word in range(len(total)):
                kept[word] = total[word]
            count += 1
    return count


@kernel
def _pack(states: Records, snapshots: Records) -> None:
    for row in range(len(states)):
        state, snapshot = states[row], snapshots[row]
        snapshot.game = state.game
        for slot in range(CHARACTERS):
            snapshot.entities[slot] = state.characters[slot]
        for slot in range(CHARACTERS, SLOTS):
            snapshot.entities[slot] = state.projectiles[slot - CHARACTERS]
        for place in range(RECENT_EVENTS):
            if state.game.clock - state.events[place].clock <= LONGEST_EFFECT:
                snapshot.events[place] = state.events[place]


@kernel
def _unpack(snapshots: Records, level: Records, states: Records) -> None:
    for row in range(len(states)):
        state, snapshot = states[row], snapshots[row]
        state.game, state.map = snapshot.game, level[0]
        for slot in range(CHARACTERS):
            state.characters[slot] = snapshot.entities[slot]
        for slot in range(CHARACTERS, SLOTS):
            state.projectiles[slot - CHARACTERS] = snapshot.entities[slot]
        for place in range(RECENT_EVENTS):
            state.events[place] = snapshot.events[place]
