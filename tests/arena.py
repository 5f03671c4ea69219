"""Small hand-made worlds, and real play, for tests to share."""

import functools

import numpy as np

from agora.capture.play import play, replay
from agora.engine.engine import Engine
from agora.procgen.scenarios import begin, mixed
from agora.world.actions import as_actions
from agora.world.kinds import MONSTER_TEAM, Kind
from agora.world.records import blank
from agora.world.roster import enter
from agora.world.state import NOBODY, STATE, Mode
from agora.world.terrain import STOPS_BODIES, STOPS_SHOTS, Ground, Structure

EAST, SOUTH_EAST, SOUTH, WEST = 1, 2, 3, 5
"""Moves, with +x as east and +y as south."""


def arena(*characters, walls=(), mode=Mode.COOP):
    """An open, lit map with (kind, x, y[, team]) in slots from 0, and walls at (column, row)."""
    state = blank(STATE)
    state.game.mode, state.game.winner = mode, NOBODY
    level = state.map
    level.ground[:], level.light[:] = Ground.FLOOR, 63
    level.start[:] = 420, 420
    level.spawns[:] = [(100 + 200 * (n % 8), 100 + 200 * (n // 8)) for n in range(48)]
    for column, row in walls:
        level.structure[row, column] = Structure.WALL
        level.solid[row, column] = STOPS_BODIES | STOPS_SHOTS
    for slot, (kind, x, y, *team) in enumerate(characters):
        default = MONSTER_TEAM if kind >= Kind.SKELETON else 0
        enter(state, slot, int(kind), team[0] if team else default, x, y)
    state.characters["facing"] = 0
    return state


def run(state, *stretches):
    """The engine's trajectory through stretches of (ticks, [(move, aim, button), ...])."""
    rows = [as_actions(np.array(actions)) for ticks, actions in stretches for _ in range(ticks)]
    return replay(Engine(), state, np.stack(rows))


@functools.cache
def played(index, ticks=600):
    """Episode `index` of a default capture."""
    return next(play(Engine(), None, begin(mixed(index, 0)), ticks, index, block=ticks))
