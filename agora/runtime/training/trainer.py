"""One step of training. Nothing in it waits for the GPU."""

import time

import numpy as np
from torch import Tensor

from agora.models.learner import Learner
from agora.runtime.training.batches import Batches
from agora.runtime.training.hardware import Hardware
from agora.runtime.training.scaling import Placed, Scaling


class Trainer:
    def __init__(self, learner: Learner, hardware: Hardware, scaling: Scaling, seed: int) -> None:
        self.learner, self.hardware, self.scaling, self.seed = learner, hardware, scaling, seed
        self._placed = Placed(learner, hardware, scaling)
        self.optimizer = learner.optimizer()
        self._steps, self._waited, self._worked = 0, 0.0, 0.0

    @property
    def batches_per_step(self) -> int:
        """Over all ranks."""
        return self.scaling.accumulate * self.hardware.ranks.count

    @property
    def data_wait(self) -> float:
        """The share of the steps' time that this process spent waiting for a batch.

        The first step, which fills the queue and compiles, is left out. A GPU may still have work
        while the process waits, so it idles for this share at most.
        """
        return self._waited / self._worked if self._worked else 0.0

    def restart_clock(self) -> None:
        """Leave the steps so far out of `data_wait`."""
        self._waited = self._worked = 0.0

    def step(self, batches: Batches) -> dict[str, Tensor | float]:
        """This rank's mean loss, and the other metrics of its last batch."""
        began, waited, count = time.perf_counter(), 0.0, self.scaling.accumulate
        total: Tensor | float = 0.0
        self.optimizer.zero_grad()
        for left in reversed(range(count)):
            asked = time.perf_counter()
            number, batch = batches.take()
            waited += time.perf_counter() - asked
            # Noise follows from the batch's number, whichever rank or command meets it.
            self.hardware.seed(
                int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
            )
            with self._placed.accumulating(more_follow=left > 0):
                with self.hardware.autocast():
                    loss, metrics = self._placed.loss(batch)
                (loss / count).backward()
            total = total + loss.detach() / count
        self.optimizer.step()
        if self._steps:
            self._waited += waited
            self._worked += time.perf_counter() - began
        self._steps += 1
        return {"loss": total, **metrics}
