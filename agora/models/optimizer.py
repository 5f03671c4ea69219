"""AdamW for networks, with a schedule that needs no end, and an average of the weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class AveragingAdamW(torch.optim.AdamW):
    """Warms up, then slows with the square root of the step. Gradients are clipped.

    `average` follows `network` over about the last twentieth of the run so far. That does the work
    of a final decay, at whatever step the run is stopped.
    """

    def __init__(
        self, network: nn.Module, average: nn.Module, rate: float, warmup: int, plateau: int
    ) -> None:
        self._weights: list[Tensor] = list(network.parameters())
        self._averages: list[Tensor] = list(average.parameters())
        self._rate, self._warmup, self._plateau = rate, warmup, plateau
        self._steps = 0  # AdamW's own count lies on the GPU, and reading it would wait
        super().__init__(self._weights, rate, (0.9, 0.98), weight_decay=0.02, fused=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._steps = int(self.state.get(self._weights[0], {}).get("step", 0))

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        self._steps = step = self._steps + 1
        scale = min(step / self._warmup, 1, math.sqrt(self._plateau / step))
        self.param_groups[0]["lr"] = self._rate * scale
        nn.utils.clip_grad_norm_(self._weights, 0.5, foreach=True)
        super().step()
        torch._foreach_lerp_(self._averages, self._weights, 1 / (1 + step / 20))
