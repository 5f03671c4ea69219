"""What a model gives the training loop."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

Metrics: TypeAlias = dict[str, Tensor | float]


class Learner(nn.Module, ABC):
    """A model in training. Its `state_dict` and its optimiser's are all that resuming needs."""

    cpu_only = False
    """Set by a model whose passes are compiled for the CPU."""

    @abstractmethod
    def loss(self, batch: Any) -> tuple[Tensor, Metrics]: ...

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer:
        """Its rates may depend on the steps taken, but not on the budget: a run can be extended."""

    @abstractmethod
    def export(self) -> dict[str, Tensor]:
        """The weights that playing needs."""

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters() if weight.requires_grad)
