"""This rank's batches, read ahead on threads."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from agora.runtime.training.hardware import Hardware


class Feed(Protocol):
    """A model's data."""

    def batch(self, number: int) -> Any:
        """Decided by the number alone, so that a resumed run sees what an unbroken one would."""

    def validation(self) -> Iterable[Any]:
        """Held-out batches, the same on every call."""

    def picture(self, learner: Any) -> np.ndarray:
        """uint8 (H, W, 3): the model beside the truth, on held-out data."""


class Batches:
    """The ranks take a run's batches in turn, from number `start` on.

    With no `readers`, a batch is made when it is asked for: that suits a feed that reads ahead.
    """

    def __init__(
        self, read: Callable[[int], Any], start: int, readers: int, hardware: Hardware
    ) -> None:
        self._read, self._hardware = read, hardware
        self._number = start + hardware.ranks.rank
        self._depth = 2 * readers
        self._ahead: deque[Future[Any]] = deque()
        self._pool = ThreadPoolExecutor(max(readers, 1), "agora-read", hardware.adopt_thread)

    def take(self) -> tuple[int, Any]:
        """The next batch, with its number."""
        number, stride = self._number, self._hardware.ranks.count
        self._number += stride
        if not self._depth:
            return number, self._read(number)
        while len(self._ahead) <= self._depth:
            self._ahead.append(self._pool.submit(self._ready, number + len(self._ahead) * stride))
        return number, self._ahead.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _ready(self, number: int) -> Any:
        """Only from pinned memory does a copy to the GPU overlap its work."""
        batch = self._read(number)
        if not self._hardware.cuda:
            return batch
        return batch._make(x.pin_memory() if isinstance(x, Tensor) else x for x in batch)
