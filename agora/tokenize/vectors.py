"""What one character knows, as a flat vector for a small policy network.

Everything is relative to the character, along the map's axes, and scaled to lie from -1 to 1.
"""

from collections.abc import Sequence

import numpy as np

from agora.base.kernel import allocating_kernel, kernel
from agora.tokenize.walls import GRID, write_grid
from agora.world.kinds import CHARACTER_KINDS, FIGURES, FLIGHT_SPEED, PHASES, Animation
from agora.world.motion import HEADINGS, UNIT, squared_gap
from agora.world.records import Record, Records, stack
from agora.world.state import CHARACTERS, State
from agora.world.terrain import CELL, SIZE, STOPS_BODIES

NEAREST = 8
"""How many other characters, and how many projectiles, a vector holds."""
SIGHT = 8 * CELL
"""Units within which they are noticed, and by which their offsets are divided."""

_BODY_FIELDS = (
    *("health", "cooldown", "phase", "facing_x", "facing_y", "dx", "dy"),
    *(animation.name.lower() for animation in Animation),
    *(kind.name.lower() for kind in CHARACTER_KINDS),
)
_PLACE_FIELDS = ("present", "x", "y", "enemy")
_GOAL_FIELDS = ("present", "x", "y", "distance")
_OTHER_FIELDS = (*_PLACE_FIELDS, *_BODY_FIELDS)
_SHOT_FIELDS = (*_PLACE_FIELDS, "dx", "dy")
VECTOR_FIELDS = (
    *(f"self.{name}" for name in _BODY_FIELDS),
    *(f"{goal}.{name}" for goal in ("lair", "portal") for name in _GOAL_FIELDS),
    *(f"wall.{row}.{column}" for row in range(GRID) for column in range(GRID)),
    *(f"character.{rank}.{name}" for rank in range(NEAREST) for name in _OTHER_FIELDS),
    *(f"projectile.{rank}.{name}" for rank in range(NEAREST) for name in _SHOT_FIELDS),
)
"""The name of each number. Rank 0 is the nearest; unused ranks are zero."""

_LAIR, _PORTAL = VECTOR_FIELDS.index("lair.present"), VECTOR_FIELDS.index("portal.present")
_WALLS = VECTOR_FIELDS.index("wall.0.0")
_OTHERS = VECTOR_FIELDS.index("character.0.present")
_SHOTS = VECTOR_FIELDS.index("projectile.0.present")
_ANIMATIONS, _KINDS = _BODY_FIELDS.index("idle"), _BODY_FIELDS.index("amazon")
_PLACE_WIDTH, _OTHER_WIDTH, _SHOT_WIDTH = len(_PLACE_FIELDS), len(_OTHER_FIELDS), len(_SHOT_FIELDS)
_TOP_SPEED = max(FLIGHT_SPEED.values())
_IN_CELLS = (np.arange(-CELL, CELL + 1) / CELL).astype(np.float32)


def vectors_of(state: State, slots: Sequence[int]) -> np.ndarray:
    """float32 (len(slots), len(VECTOR_FIELDS)). An empty slot's vector is zero."""
    if not all(0 <= slot < CHARACTERS for slot in slots):
        raise ValueError(f"a vector is of a slot from 0 to {CHARACTERS - 1}, not {list(slots)}")
    out = np.zeros((1, len(slots), len(VECTOR_FIELDS)), np.float32)
    write_vectors(stack([state]), np.array(slots, np.int64), out)
    return out[0]


@allocating_kernel
def write_vectors(states: Records, slots: np.ndarray, out: np.ndarray) -> None:
    """Into zeros (states, slots, len(VECTOR_FIELDS))."""
    grid = np.empty((GRID, GRID), np.int8)
    for game in range(len(states)):
        for row in range(len(slots)):
            viewer = states[game].characters[slots[row]]
            if viewer.kind:
                _write_vector(states[game], viewer, grid, out[game, row])


@kernel
def _write_vector(state: State, viewer: Record, grid: np.ndarray, vector: np.ndarray) -> None:
    _write_body(viewer, vector)
    _write_goal(viewer, state.map.lair[0], state.map.lair[1], vector[_LAIR:])
    if state.game.portal:
        _write_goal(viewer, state.game.portal_x, state.game.portal_y, vector[_PORTAL:])
    write_grid(state.map, viewer.x, viewer.y, STOPS_BODIES, grid)
    for row in range(GRID):
        for column in range(GRID):
            vector[_WALLS + row * GRID + column] = _IN_CELLS[CELL + grid[row, column]]
    _write_neighbours(state, viewer, vector)


@kernel
def _write_neighbours(state: State, viewer: Record, vector: np.ndarray) -> None:
    for slot in range(CHARACTERS):
        rank = _rank(viewer, state.characters, slot, True)
        if rank < NEAREST:
            part = vector[_OTHERS + rank * _OTHER_WIDTH :]
            _write_place(viewer, state.characters[slot], part)
            _write_body(state.characters[slot], part[_PLACE_WIDTH:])
    for index in range(len(state.projectiles)):
        rank = _rank(viewer, state.projectiles, index, False)
        if rank < NEAREST:
            shot, part = state.projectiles[index], vector[_SHOTS + rank * _SHOT_WIDTH :]
            _write_place(viewer, shot, part)
            part[_PLACE_WIDTH], part[_PLACE_WIDTH + 1] = shot.dx / _TOP_SPEED, shot.dy / _TOP_SPEED


@kernel
def _rank(viewer: Record, entities: Records, index: int, living: bool) -> int:
    """How many noticed entities are nearer than this one, or NEAREST if it goes unnoticed."""
    if not _noticed(viewer, entities[index], living):
        return NEAREST
    gap, rank = squared_gap(entities[index], viewer.x, viewer.y), 0
    for other in range(len(entities)):
        if _noticed(viewer, entities[other], living):
            other_gap = squared_gap(entities[other], viewer.x, viewer.y)
            rank += other_gap < gap or (other_gap == gap and other < index)
    return rank


@kernel
def _noticed(viewer: Record, entity: Record, living: bool) -> bool:
    if not entity.kind or entity.id == viewer.id or (living and entity.health == 0):
        return False
    return squared_gap(entity, viewer.x, viewer.y) <= SIGHT * SIGHT


@kernel
def _write_body(body: Record, part: np.ndarray) -> None:
    figures = FIGURES[body.kind]
    part[0], part[1] = body.health / figures.health, body.cooldown / max(figures.cooldown, 1)
    part[2] = body.phase / PHASES
    part[3], part[4] = HEADINGS[body.facing, 0] / UNIT, HEADINGS[body.facing, 1] / UNIT
    part[5], part[6] = body.dx / _TOP_SPEED, body.dy / _TOP_SPEED
    part[_ANIMATIONS + body.animation] = part[_KINDS + body.kind - 1] = 1


@kernel
def _write_place(viewer: Record, entity: Record, part: np.ndarray) -> None:
    part[0], part[3] = 1, entity.team != viewer.team
    part[1], part[2] = (entity.x - viewer.x) / SIGHT, (entity.y - viewer.y) / SIGHT


@kernel
def _write_goal(viewer: Record, x: int, y: int, part: np.ndarray) -> None:
    """The direction as a unit vector, which stays useful from across the map."""
    distance = max(np.sqrt(squared_gap(viewer, x, y)), 1.0)
    part[0], part[3] = 1, min(distance / (SIZE * CELL), 1.0)
    part[1], part[2] = (x - viewer.x) / distance, (y - viewer.y) / distance
