"""The three parts that a user may replace with their own."""

from collections.abc import Sequence
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from agora.world.state import Actions, Outcome, State


@runtime_checkable
class World(Protocol):
    """Something that plays the game: the engine, or a learned model of it."""

    def restore(self, state: State) -> None:
        """Continue from a copy of this state."""

    def step(self, actions: Actions) -> Outcome:
        """Advance one tick, and return what happened."""

    def save(self) -> State:
        """A copy of the present state."""


@runtime_checkable
class Policy(Protocol):
    """Chooses actions. It is asked every fourth tick, or every `interval` ticks if it has one."""

    def reset(self, state: State, seed: int) -> None:
        """Begin an episode. The same state and seed should give the same play."""

    def act(self, state: State) -> np.ndarray:
        """Integers (N, 3): move, aim and button for the first N slots. Bots play the others."""


@runtime_checkable
class Renderer(Protocol):
    """Draws all the views of one world."""

    size: tuple[int, int]
    """Width and height."""
    frames_per_call: int
    reads: Literal["scene", "actions"]

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        """Forget the past of some views, or of all.

        `frames`, uint8 (V, H, W, 3), is the true picture of each just before the next one to draw.
        Only a renderer that reads actions is given it.
        """

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        """The next K = `frames_per_call` frames of V views: uint8 (V, K, H, W, 3).

        `inputs` is each frame's scene, int16 (V, K, 342, F), or everyone's move, aim and button
        on the tick that led to it, (V, K, 20, 3), in which view v follows the agent at index v.
        """
