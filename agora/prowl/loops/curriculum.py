"""The task curriculum: saved start states, ranked by what there is to learn from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from agora.prowl.loops.ranking import highest, priorities
from agora.prowl.loops.traces import Trace

RANK_POWER = 0.3
"""Gentle, because potentials are noisy, and a team also needs the states that rank low."""
MEMORY = 0.5
"""The weight of a state's earlier potential against a new measurement, which is noisy."""


@dataclass(eq=False)
class Start:
    trace: Trace
    """The real play that began at this state."""
    potential: float
    played: int
    """The round in which it was last played from."""
    audited: int | None = None
    """The round in which the gate last passed it."""


@dataclass
class Curriculum:
    """The active states. One that the gate suspends is taken out, so nothing can draw it."""

    capacity: int
    ranked: bool
    """Without ranks, the newest states are kept and all are drawn alike."""
    starts: list[Start] = field(default_factory=list)

    def add(self, starts: Iterable[Start]) -> None:
        self.starts += starts
        worth = [s.potential for s in self.starts] if self.ranked else range(len(self.starts))
        kept = np.sort(highest(np.array(worth), self.capacity))
        self.starts = [self.starts[place] for place in kept]

    def priorities(self, now: int) -> np.ndarray:
        if not self.ranked:
            return np.full(len(self.starts), 1 / len(self.starts))
        potentials = [start.potential for start in self.starts]
        return priorities(potentials, [now - start.played for start in self.starts], RANK_POWER)

    def draw(self, count: int, now: int, random: np.random.Generator) -> list[Start]:
        places = random.choice(len(self.starts), count, p=self.priorities(now))
        return [self.starts[place] for place in places]

    @staticmethod
    def record(start: Start, potential: float, now: int) -> None:
        """A mastered state's potential falls, and so harder ones rise."""
        start.potential = MEMORY * start.potential + (1 - MEMORY) * potential
        start.played = now
