"""From scores and staleness to chances of being drawn."""

from collections.abc import Sequence

import numpy as np

STALENESS_SHARE = 0.25


def priorities(
    scores: Sequence[float] | np.ndarray, ages: Sequence[int], power: float
) -> np.ndarray:
    """Chances that add up to 1: mostly by rank to the power `-power`, and partly by age.

    Ranks make the scores' unit irrelevant. Age brings back what was scored low long ago.
    """
    values = np.asarray(scores, np.float64)
    ranks = 1.0 + len(values) - np.searchsorted(np.sort(values), values, side="right")
    by_rank, by_age = ranks**-power, np.asarray(ages, np.float64) + 1
    return (1 - STALENESS_SHARE) * by_rank / by_rank.sum() + STALENESS_SHARE * by_age / by_age.sum()


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the greatest values, greatest first. Of equals, the earlier comes first."""
    return np.argsort(-values, kind="stable")[:count]
