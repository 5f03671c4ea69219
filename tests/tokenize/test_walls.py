import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agora.tokenize.walls import OFFSETS, wall_grids
from agora.world.kinds import Kind
from agora.world.motion import STEPS
from agora.world.terrain import CELL, STOPS_BODIES
from tests.arena import arena, played


def brute_force(level, x, y):
    """Against every cell of the map, and a solid margin round it."""
    solid = np.pad(level.solid & STOPS_BODIES > 0, 2, constant_values=True)
    inside = solid[y // CELL + 2, x // CELL + 2]
    top, left = (np.argwhere(solid != inside).T - 2) * CELL
    squares = (np.clip(x, left, left + CELL) - x) ** 2 + (np.clip(y, top, top + CELL) - y) ** 2
    return min(math.isqrt(int(squares.min())), CELL) * (-1 if inside else 1)


def brute_grid(level, x, y):
    return [[brute_force(level, int(x) + i, int(y) + j) for i in OFFSETS] for j in OFFSETS]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0.02, 0.9), st.integers(0, 1919), st.integers(0, 1919))
def test_grids_match_brute_force_anywhere(seed, density, x, y):
    state = arena((Kind.AMAZON, x, y))
    state.map.solid[:] = np.random.default_rng(seed).random((48, 48)) < density
    grids = wall_grids(state.map, state.characters[None])
    assert grids[0, 0].tolist() == brute_grid(state.map, x, y)
    assert not grids[0, 1:].any()


def test_grids_of_real_play_match_brute_force():
    trajectory = played(1)
    level, entities = trajectory.start.map, trajectory.entities[100:104]
    grids = wall_grids(level, entities)
    for tick, slot in np.ndindex(4, 20):
        body = entities[tick, slot]
        assert grids[tick, slot].tolist() == brute_grid(level, body.x, body.y)


def test_every_step_ends_on_the_grid():
    assert set(STEPS.ravel()) <= set(OFFSETS)
