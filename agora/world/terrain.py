"""What a map is made of, and how far a point is from its walls."""

import math
from enum import IntEnum

import numpy as np

from agora.base.kernel import kernel
from agora.world.records import Record, record_type

CELL = 40
"""Units along a cell's side. Positions are whole units."""
SIZE = 48
"""Cells along a map's side."""
SPAWNS = 48
VARIANTS = 4
FULL_LIGHT = 63

STOPS_BODIES = 1
STOPS_SHOTS = 2


class Theme(IntEnum):
    CAVE = 0
    CRYPT = 1
    DUNGEON = 2
    JAIL = 3
    SEWER = 4
    TOMB = 5


class Ground(IntEnum):
    NONE = 0
    FLOOR = 1
    PAVING = 2
    """A second floor: aisles, carpets, mosaics."""
    LITTER = 3
    """Floor with something flat on it: bones, straw, moss."""
    WATER = 4
    BRIDGE = 5


class Structure(IntEnum):
    NONE = 0
    WALL = 1
    LOW_WALL = 2
    """A wall cut down to the knee, because it stands between the camera and a floor."""
    TORCH_WALL = 3
    ORNATE_WALL = 4
    PILLAR = 5
    BARS_X = 6
    """Bars that run along the x axis."""
    BARS_Y = 7
    BRAZIER = 8
    LOW_PROP = 9
    TALL_PROP = 10
    CLUTTER = 11


MAP = record_type(
    seed="i8",
    theme="i2",
    start=("i2", (2,)),  # x and y in units, where the heroes enter
    lair=("i2", (2,)),  # where the boss waits
    spawns=("i2", (SPAWNS, 2)),  # spread over the whole map
    ground=("u1", (SIZE, SIZE)),  # layers are indexed [y, x]
    structure=("u1", (SIZE, SIZE)),
    variant=("u1", (SIZE, SIZE)),
    solid=("u1", (SIZE, SIZE)),  # STOPS_BODIES | STOPS_SHOTS
    light=("u1", (SIZE + 1, SIZE + 1)),  # at the cells' corners, up to FULL_LIGHT
)

_LENGTH = np.array(
    [[min(CELL, math.isqrt(x * x + y * y)) for x in range(CELL + 1)] for y in range(CELL + 1)],
    np.int8,
)


@kernel
def stops(level: Record, column: int, row: int, what: int) -> bool:
    """Whether a cell stops bodies or shots. Everything outside the map does."""
    if 0 <= column < SIZE and 0 <= row < SIZE:
        return (level.solid[row, column] & what) != 0
    return True


@kernel
def wall_distance(level: Record, x: int, y: int) -> int:
    """Whole units from a point to the nearest cell that stops bodies, at most CELL.

    Inside such a cell it is minus the distance to the nearest open one.
    """
    column, row = x // CELL, y // CELL
    edges = edges_of(level, column, row, STOPS_BODIES)
    return edge_distance(edges, x - column * CELL, y - row * CELL)


@kernel
def edges_of(level: Record, column: int, row: int, what: int) -> int:
    """A bit for each of 3 x 3 cells that differs from the middle one, and bit 4 if that is wall."""
    inside, edges = stops(level, column, row, what), 0
    for place in range(9):
        other = stops(level, column + place % 3 - 1, row + place // 3 - 1, what)
        edges |= int(other != inside or (place == 4 and inside)) << place
    return edges


@kernel
def edge_distance(edges: int, west: int, north: int) -> int:
    """`wall_distance`, from `edges_of` a cell and a point's place in it."""
    east, south = CELL - west, CELL - north
    nearest = min(north if edges & 2 else CELL, south if edges & 128 else CELL)
    nearest = min(nearest, west if edges & 8 else CELL, east if edges & 32 else CELL)
    if edges & 1:
        nearest = min(nearest, int(_LENGTH[north, west]))
    if edges & 4:
        nearest = min(nearest, int(_LENGTH[north, east]))
    if edges & 64:
        nearest = min(nearest, int(_LENGTH[south, west]))
    if edges & 256:
        nearest = min(nearest, int(_LENGTH[south, east]))
    return -nearest if edges & 16 else nearest


@kernel
def clear_ticks(level: Record, projectile: Record, limit: int) -> int:
    """The wall distance ahead of a projectile, in ticks of flight, at most `limit`."""
    for tick in range(limit):
        x = projectile.x + projectile.dx * (tick + 1)
        y = projectile.y + projectile.dy * (tick + 1)
        if stops(level, x // CELL, y // CELL, STOPS_SHOTS):
            return tick
    return limit
