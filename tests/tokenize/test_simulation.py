import numpy as np
import pytest

from agora.tokenize.simulation import (
    PAIR_FIELDS,
    ROW_FIELDS,
    TARGETS,
    inputs,
    outcomes,
    plain_inputs,
    targets,
)
from agora.world.actions import as_actions
from agora.world.kinds import Kind
from agora.world.records import stack
from tests.arena import EAST, arena, played, run


def given(state, *actions):
    return inputs(stack([state]), as_actions(np.array(actions))[None])


@pytest.mark.parametrize("index", range(7))
def test_targets_hold_the_whole_outcome(index):
    trajectory = played(index)
    batch = inputs(trajectory.states(np.arange(trajectory.ticks)), trajectory.actions)
    rebuilt = outcomes(batch, targets(batch, trajectory.outcomes), trajectory.actions)
    assert rebuilt.tobytes() == trajectory.outcomes.tobytes()


def test_a_worked_case():
    bodies = (Kind.PALADIN, 425, 420), (Kind.BRUTE, 455, 460), (Kind.MUMMY, 900, 900)
    batch = given(arena(*bodies, walls=[(11, 10)]), (EAST, 3, 1))
    row = dict(zip(ROW_FIELDS, batch.rows[0].tolist(), strict=True))
    expected = {"kind": Kind.PALADIN, "move": EAST, "aim": 3, "button": 1, "health": 140}
    expected |= {"room_stopped": 15, "room_whole": 11, "room_slide_left": 12, "room_dash": 7}
    assert row | expected == row
    assert batch.links.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [2, 2]]
    pair = dict(zip(PAIR_FIELDS, batch.pairs[1].tolist(), strict=True))
    expected = {"relation": 0, "distance_down": 50, "distance_up": 50, "ahead": -30, "aside": 40}
    assert pair | expected | {"after_whole": 47, "after_slide_left": -1} == pair


def test_a_hit_points_at_its_pair():
    trajectory = run(arena((Kind.PALADIN, 400, 400), (Kind.BRUTE, 440, 400)), (7, [(0, 0, 1)]))
    batch = inputs(trajectory.states([6]), trajectory.actions[6:])
    target = dict(zip(TARGETS, targets(batch, trajectory.outcomes[6:])[1], strict=True))
    assert batch.links[target["source"]].tolist() == [1, 0]
    assert target["damage"] == 14 + 32


def test_only_relative_positions_show():
    def scene(shift):
        bodies = (Kind.PALADIN, 425 + 40 * shift, 420), (Kind.BRUTE, 455 + 40 * shift, 460)
        return given(arena(*bodies, walls=[(11 + shift, 10)]), (EAST, 0, 0))

    assert all(np.array_equal(*parts) for parts in zip(scene(0), scene(9), strict=True))


def test_plain_inputs_hold_no_part_of_the_collision_test():
    trajectory = played(2)
    arguments = trajectory.states(np.arange(trajectory.ticks)), trajectory.actions
    full, plain = inputs(*arguments), plain_inputs(*arguments)
    derived = np.array([name.startswith(("room_", "clear_")) for name in ROW_FIELDS])
    assert full.rows[:, derived].any(axis=0).all() and not plain.rows[:, derived].any()
    assert (plain.rows == full.rows)[:, ~derived].all()
    kept = [list(PAIR_FIELDS).index(name) for name in ("relation", "dx", "dy")]
    assert np.array_equal(plain.pairs, full.pairs[:, kept])
    shots = plain.places[:, 1] >= 20
    assert plain.walls[shots].any() and (plain.walls == full.walls)[~shots].all()
