"""Wall grids: the signed distance to the nearest wall, sampled around each character."""

import numpy as np

from agora.base.kernel import kernel
from agora.world.records import Record, Records
from agora.world.state import CHARACTERS
from agora.world.terrain import CELL, STOPS_BODIES, edge_distance, edges_of, stops

OFFSETS = (-32, -8, -4, -3, -2, 0, 2, 3, 4, 8, 32)
"""Units from the character along each axis; `grid[j, i]` is at (OFFSETS[i], OFFSETS[j]).

Every step that a character can take ends on one of these points, so the grid decides exactly
whether a wall blocks it. The outermost ring shows what lies further on.
"""
GRID = len(OFFSETS)

_OFFSETS, _REACH = np.array(OFFSETS), OFFSETS[-1]
_FIRST_FROM = np.searchsorted(OFFSETS, np.arange(-_REACH, _REACH + CELL + 1))


def wall_grids(level: Record, entities: Records) -> np.ndarray:
    """int8 (N, CHARACTERS, 11, 11) for entities (N, CHARACTERS or more). Zero for empty slots."""
    out = np.zeros((len(entities), CHARACTERS, GRID, GRID), np.int8)
    _write_grids(level, entities, out)
    return out


@kernel
def write_grid(level: Record, x: int, y: int, what: int, grid: np.ndarray) -> None:
    """Of the cells that stop `what`. Points that share a cell are done together."""
    top = 0
    while top < GRID:
        row, left = (y + _OFFSETS[top]) // CELL, 0
        bottom = _FIRST_FROM[(row + 1) * CELL - y + _REACH]
        while left < GRID:
            column = (x + _OFFSETS[left]) // CELL
            right = _FIRST_FROM[(column + 1) * CELL - x + _REACH]
            edges = edges_of(level, column, row, what)
            west, north = x - column * CELL, y - row * CELL
            for j in range(top, bottom):
                for i in range(left, right):
                    grid[j, i] = edge_distance(edges, west + _OFFSETS[i], north + _OFFSETS[j])
            left = right
        top = bottom


@kernel
def _in_the_open(level: Record, x: int, y: int) -> bool:
    """Whether no wall is within a cell of any point of the grid."""
    reach = CELL + _REACH
    for row in range((y - reach) // CELL, (y + reach) // CELL + 1):
        for column in range((x - reach) // CELL, (x + reach) // CELL + 1):
            if stops(level, column, row, STOPS_BODIES):
                return False
    return True


@kernel
def _write_grids(level: Record, entities: Records, out: np.ndarray) -> None:
    for tick in range(len(entities)):
        for slot in range(CHARACTERS):
            body, before = entities[tick, slot], entities[max(tick - 1, 0), slot]
            if not body.kind:
                continue
            unmoved = tick > 0 and before.kind and before.x == body.x and before.y == body.y
            if unmoved or _in_the_open(level, body.x, body.y):
                for j in range(GRID):
                    for i in range(GRID):
                        out[tick, slot, j, i] = out[tick - 1, slot, j, i] if unmoved else CELL
            else:
                write_grid(level, body.x, body.y, STOPS_BODIES, out[tick, slot])
