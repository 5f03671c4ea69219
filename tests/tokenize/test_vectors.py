import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora.tokenize.vectors import NEAREST, SIGHT, VECTOR_FIELDS, vectors_of
from agora.tokenize.walls import wall_grids
from agora.world.kinds import Kind
from agora.world.records import stack
from agora.world.state import CHARACTERS
from agora.world.terrain import CELL
from tests.arena import arena, played, run


def named(state, slot=0):
    return dict(zip(VECTOR_FIELDS, vectors_of(state, [slot])[0], strict=True))


def test_neighbours_come_nearest_first_and_only_the_living_in_sight():
    state = arena(
        (Kind.AMAZON, 500, 500),
        (Kind.SKELETON, 500, 340),
        (Kind.PALADIN, 580, 500),
        (Kind.ZOMBIE, 520, 500),
        (Kind.BOSS, 500 + SIGHT + 1, 500),
    )
    state.characters["health"][[0, 3]] = 25, 0
    seen = named(state)
    assert (seen["self.amazon"], seen["self.health"], seen["self.facing_x"]) == (1, 0.25, 1)
    assert [seen[f"character.0.{name}"] for name in ("paladin", "x", "enemy")] == [1, 0.25, 0]
    assert [seen[f"character.1.{name}"] for name in ("skeleton", "y", "enemy")] == [1, -0.5, 1]
    assert seen["character.2.present"] == seen["portal.present"] == 0
    assert not vectors_of(state, [7]).any()


def test_a_crowd_at_one_distance_fills_every_rank():
    seen = named(arena((Kind.AMAZON, 500, 500), *[(Kind.RATMAN, 540, 500)] * 12))
    assert all(seen[f"character.{rank}.ratman"] for rank in range(NEAREST))
    assert seen["projectile.0.present"] == 0


def test_projectiles_and_the_portal_show():
    state = run(arena((Kind.AMAZON, 500, 500)), (12, [(0, 0, 1)])).state(12)
    state.game.portal, state.game.portal_x, state.game.portal_y = 1, 200, 900
    seen = named(state)
    assert seen["projectile.0.x"] > 0 and seen["projectile.0.dx"] == 1
    assert (seen["portal.x"], seen["portal.y"]) == pytest.approx((-0.6, 0.8))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 6), st.floats(0, 1))
def test_vectors_of_real_play_are_bounded_and_hold_the_wall_grid(index, share):
    state = played(index).state(int(share * played(index).ticks))
    vectors = vectors_of(state, range(CHARACTERS))
    assert np.abs(vectors).max() <= 1
    walls = vectors[:, [name.startswith("wall.") for name in VECTOR_FIELDS]]
    grids = wall_grids(state.map, stack([state]).characters)
    assert np.array_equal(np.rint(walls * CELL), grids.reshape(CHARACTERS, -1))
