"""Random batches in bounded memory: a few stretches of play are read, and sampled for a while."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from agora.runtime.splits import positions_of
from agora.store.collection import Data
from agora.store.episode import Episode

VALIDATION_SEED = 2**31


class PooledFeed(ABC):
    """A `Feed` whose pool number p serves batches from `p * steps_per_pool` on.

    The next pool is read on a thread while this one is trained on.
    """

    steps_per_pool: int
    validation_steps: int

    def __init__(self, data: Data, seed: int) -> None:
        self.data, self.seed = data, seed
        self.splits = {name: positions_of(data, name) for name in ("train", "val")}
        self._reader = ThreadPoolExecutor(1, "agora-feed")
        self._pools: dict[int, Future[list[Any]]] = {}
        self._held_out: list[Any] = []

    @abstractmethod
    def pool(self, positions: Sequence[int], steps: int, random: np.random.Generator) -> list[Any]:
        """Batches for some steps, from among these episodes."""

    def batch(self, number: int) -> Any:
        pool, place = divmod(number, self.steps_per_pool)
        if pool + 1 not in self._pools or pool not in self._pools:
            self._pools = {n: self._pools.get(n) or self._read(n) for n in (pool, pool + 1)}
        return self._pools[pool].result()[place]

    def _read(self, number: int) -> Future[list[Any]]:
        random = np.random.default_rng([self.seed, number])
        return self._reader.submit(self.pool, self.splits["train"], self.steps_per_pool, random)

    def validation(self) -> list[Any]:
        if not self._held_out:
            random = np.random.default_rng(VALIDATION_SEED)
            self._held_out = self.pool(self.splits["val"], self.validation_steps, random)
        return self._held_out

    def episodes(
        self, positions: Sequence[int], count: int, random: np.random.Generator
    ) -> Iterator[Episode]:
        for position in random.choice(positions, min(count, len(positions)), replace=False):
            yield self.data[int(position)]
