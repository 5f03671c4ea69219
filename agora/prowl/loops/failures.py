"""The buffer of trajectories that the model predicts badly."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from agora.prowl.loops.errors import Verdict
from agora.prowl.loops.ranking import highest, priorities
from agora.prowl.loops.traces import Lesson, Trace

PROGRESS_WEIGHT = 0.5
RANK_POWER = 0.5


@dataclass(eq=False)
class Failure:
    lesson: Lesson
    agent: int
    """The one who was most to blame."""
    found_error: float
    error: float
    scored: int
    """The round in which `error` was measured."""
    progress: float = 0
    """How far the error fell between its last two measurements."""

    @property
    def score(self) -> float:
        """Of two equal errors, the one that yields to training is worth more."""
        return self.error + PROGRESS_WEIGHT * self.progress


@dataclass
class FailureBuffer:
    capacity: int
    failures: list[Failure] = field(default_factory=list)

    def offer(self, verdicts: Iterable[Verdict], now: int) -> None:
        """Keep the highest scores. What the model got right is no failure."""
        for verdict in verdicts:
            if error := verdict.error:
                agent = int(verdict.rewards.sum(axis=0).argmax())
                self.failures.append(Failure(verdict.lesson(), agent, error, error, now))
        scores = np.array([failure.score for failure in self.failures])
        self.failures = [self.failures[place] for place in highest(scores, self.capacity)]

    def priorities(self, now: int) -> np.ndarray:
        scores = [failure.score for failure in self.failures]
        return priorities(scores, [now - failure.scored for failure in self.failures], RANK_POWER)

    def rescore(self, count: int, judge: Callable[[Trace], Verdict], now: int) -> None:
        """Measure again those of highest priority, after the model has changed."""
        for place in highest(self.priorities(now), count) if self.failures else ():
            failure = self.failures[place]
            verdict = judge(failure.lesson.trace)
            failure.progress = max(failure.error - verdict.error, 0)
            failure.lesson, failure.error, failure.scored = verdict.lesson(), verdict.error, now

    def worst(self) -> list[Failure]:
        """By their error when they were found."""
        return sorted(self.failures, key=lambda failure: -failure.found_error)
