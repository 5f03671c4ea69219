"""Batches for fine-tuning: half ordinary play, and half what the model got wrong."""

from collections.abc import Sequence

import numpy as np

from agora.prowl.loops.protocols import Steps
from agora.prowl.loops.traces import Lesson, join_steps


class Source:
    """Lessons to draw ticks from. With no `chances`, a lesson's is the sum of its weights."""

    def __init__(self, lessons: Sequence[Lesson], chances: np.ndarray | None = None) -> None:
        self.lessons = list(lessons)
        weights = [np.asarray(lesson.weights, np.float64) for lesson in lessons]
        if chances is not None:
            weights = [w * (chance / w.sum()) for w, chance in zip(weights, chances, strict=True)]
        self._firsts = np.cumsum([0, *map(len, weights)])
        self._totals = np.cumsum(np.concatenate([[], *weights]))

    def draw(self, count: int, random: np.random.Generator) -> list[Steps]:
        picks = np.searchsorted(self._totals, random.random(count) * self._totals[-1])
        owners = np.searchsorted(self._firsts, picks, side="right") - 1
        return [
            self.lessons[owner].trace.steps(picks[owners == owner] - self._firsts[owner])
            for owner in np.unique(owners)
        ]


def mixed_batch(
    ordinary: Source, hard: Sequence[Source], size: int, random: np.random.Generator
) -> Steps:
    """The hard sources that hold anything share one half. With none, all is ordinary."""
    hard = [source for source in hard if source.lessons]
    counts = [(size // 2 + place) // len(hard) for place in range(len(hard))]
    parts = ordinary.draw(size - sum(counts), random)
    for source, count in zip(hard, counts, strict=True):
        parts += source.draw(count, random)
    return join_steps(parts)
