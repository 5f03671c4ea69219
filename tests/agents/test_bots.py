import numpy as np
import pytest

from agora.agents.bots import Bots
from agora.capture.play import play
from agora.engine.engine import Engine
from agora.procgen.scenarios import Scenario, begin
from agora.tokenize.walls import wall_grids
from agora.world.actions import as_numbers
from agora.world.kinds import Kind
from agora.world.state import Control, Event, Mode
from agora.world.terrain import Theme
from tests.arena import arena, played


class AnyWorld(Engine):
    """Takes the path that users' worlds take."""


def test_the_default_mix_has_every_style_and_decides_every_four_ticks():
    actions = np.concatenate([played(index).actions[:200] for index in range(7)])
    styles = set(Control) - {Control.PERSON, Control.POLICY}
    assert set(actions["control"].ravel()) == styles
    held = as_numbers(actions).reshape(-1, 4, 20, 5)
    assert (held == held[:, :1]).all()


@pytest.mark.parametrize("world", [Engine, AnyWorld])
def test_play_is_the_same_in_any_blocks_and_on_either_path(world):
    whole = played(2)
    blocks = list(play(world(), None, whole.start, 600, 2, block=50))
    assert b"".join(block.outcomes.tobytes() for block in blocks) == whole.outcomes.tobytes()
    assert blocks[-1].state(blocks[-1].ticks).tobytes() == whole.state(whole.ticks).tobytes()


def test_styles_play_differently():
    def measure(style):
        state = begin(Scenario(Theme.DUNGEON, Mode.SKIRMISH, 5, teams=(10, 10)))
        trajectory = next(play(Engine(), Bots(style), state, 300, 0))
        bodies = trajectory.entities[:, :20]
        travelled = np.mean(np.hypot(*(axis[-1] - axis[0] for axis in (bodies.x, bodies.y))))
        by_walls = (wall_grids(state.map, bodies)[..., 5, 5] < 17).mean()
        return np.sum(trajectory.events["event"] <= Event.PROJECTILE_HIT), travelled, by_walls

    styles = [Control.FIGHTER, Control.EXPLORER, Control.WALL_HUGGER, Control.RANDOM]
    assert np.argmax([measure(style) for style in styles], axis=0).tolist() == [0, 1, 2]


def test_a_companion_finds_its_way_round_a_wall_to_its_player():
    class Still:
        def reset(self, state, seed): ...

        def act(self, state):
            return np.zeros((1, 3), int)

    wall = [(15, row) for row in range(5, 16)]
    state = arena((Kind.PALADIN, 460, 420), (Kind.AMAZON, 780, 420), walls=wall)
    state.characters[1].owner = 0
    end = next(play(Engine(), Still(), state, 300, 0)).entities[-1]
    assert (end[0].x, end[0].y) == (460, 420)
    assert np.hypot(end[1].x - 460, end[1].y - 420) < 140
