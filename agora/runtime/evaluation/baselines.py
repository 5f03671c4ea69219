"""What a model has to beat."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from agora.world.motion import Branch
from agora.world.records import Records
from agora.world.worlds import LedgerWorld


class KeepMoving(LedgerWorld):
    """Everyone moves as intended and keeps their facing and animation. Nobody is hit."""

    def decide_all(self, states: Records, actions: Records) -> Records:
        outcomes = self.blank_outcomes(actions)
        results, characters = outcomes["characters"], states["characters"]
        results["branch"] = np.where(characters["health"] > 0, Branch.WHOLE, Branch.STOPPED)
        results["facing"], results["animation"] = characters["facing"], characters["animation"]
        return outcomes


class RepeatLastFrame:
    """Shows, again and again, the last true frame before a clip."""

    frames_per_call = 1
    reads: Literal["scene", "actions"] = "actions"

    def __init__(self, size: tuple[int, int]) -> None:
        self.size, self._frames = size, np.zeros(0, np.uint8)

    def reset(self, views: Sequence[int] | None = None, frames: np.ndarray | None = None) -> None:
        assert frames is not None
        self._frames = frames

    def draw(self, inputs: np.ndarray) -> np.ndarray:
        return self._frames[:, None]
