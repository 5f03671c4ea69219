"""Many worlds at once, through any `World`: in one batch where it can, and otherwise in turn."""

from collections.abc import Callable

import numpy as np

from agora.agents.bots import INTERVAL, Bots, choose
from agora.errors import AgoraError
from agora.world.kernel import kernel
from agora.world.protocols import World
from agora.world.records import Records, stack, zeros
from agora.world.state import ACTION, CHARACTERS, OUTCOME, STATE
from agora.world.trajectory import Trajectory, TrajectoryBuilder

Actor = Callable[[int, Records], Records]
"""From a tick and the worlds' states to their actions, ACTION (B, CHARACTERS)."""


def step_all(world: World, states: Records, actions: Records) -> Records:
    """Advance the states by a tick, in place, and return the outcomes."""
    if hasattr(world, "step_all"):
        return world.step_all(states, actions)
    outcomes = zeros(OUTCOME, len(states))
    for index in range(len(states)):
        world.restore(stack([states[index]])[0])
        outcome, state = world.step(actions[index].copy()), world.save()
        if (getattr(outcome, "dtype", None), getattr(state, "dtype", None)) != (OUTCOME, STATE):
            raise AgoraError(
                f"a World's step returns an outcome and its save a state, as records; "
                f"{type(world).__name__} gave {type(outcome).__name__} and {type(state).__name__}"
            )
        outcomes[index], states[index] = outcome, state
    return outcomes


def roll_out(world: World, starts: Records, actor: Actor, ticks: int) -> list[Trajectory]:
    states = stack(list(starts))
    builders = [TrajectoryBuilder(start, ticks) for start in starts]
    for tick in range(ticks):
        outcomes = step_all(world, states, actor(tick, states))
        for builder, outcome, state in zip(builders, outcomes, states, strict=True):
            builder.add(outcome, state)
    return [builder.finish() for builder in builders]


def recorded(actions_BT: Records) -> Actor:
    return lambda tick, states: np.ascontiguousarray(actions_BT[:, tick])


class BotsEverywhere:
    """An `Actor`: scripted bots in each of many worlds."""

    def __init__(self, starts: Records, seeds: list[int]) -> None:
        minds = []
        for start, seed in zip(starts, seeds, strict=True):
            bots = Bots()
            bots.reset(start, seed)
            minds.append(bots.minds[0])
        self._minds, self._actions = stack(minds), zeros(ACTION, len(starts), CHARACTERS)

    def __call__(self, tick: int, states: Records) -> Records:
        if tick % INTERVAL == 0:
            _choose_all(states, self._minds, self._actions)
        return self._actions


@kernel
def _choose_all(states: Records, minds: Records, actions: Records) -> None:
    for world in range(len(states)):
        choose(states[world], minds[world : world + 1], actions[world])
