"""Learning what a demonstrator does from video that has no actions.

Inverse dynamics (arXiv 2305.16985) is learned where the data has an action that was hidden. Where
it has none, the inferred action is a pseudo-label for behaviour cloning: VPT (arXiv 2206.11795).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from agora.models.flow.conditioning import layer_norm
from agora.models.flow.config import FlowConfig

KEPT = 8
"""Features of each patch that a summary reads in place. Pooling would dilute a small body."""


class ActionGuesses(NamedTuple):
    """Both are (B, V, T - 1, features), of the action after each frame but the last."""

    foreseen: Tensor
    inferred: Tensor
    """With the next frame too. Three frames show an acceleration, which two do not."""


class ActionHeads(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        width, features = config.width, config.all_action_features
        self.trunk = nn.Sequential(
            nn.Linear(width, KEPT), nn.Flatten(-2),
            nn.Linear(KEPT * math.prod(config.grid), 4 * width), nn.GELU(),
            nn.Linear(4 * width, 4 * width), nn.GELU(), nn.Linear(4 * width, 2 * width),
        )  # fmt: skip
        self.cloning = nn.Linear(2 * width, features)
        self.inverse = nn.Sequential(
            nn.Linear(4 * width, 4 * width), nn.GELU(), nn.Linear(4 * width, features)
        )

    def summary(self, patches_BVTLD: Tensor) -> Tensor:
        """(B, V, T, 2D), in which the next action is linear."""
        return layer_norm(self.trunk(layer_norm(patches_BVTLD)))

    def forward(self, patches_BVTLD: Tensor) -> ActionGuesses:
        summary = self.summary(patches_BVTLD)
        before, after = summary[:, :, :-1], summary[:, :, 1:]
        inferred = self.inverse(torch.cat([after, after - before], dim=-1))
        return ActionGuesses(self.cloning(before).float(), inferred.float())


def action_errors(guesses: ActionGuesses, true: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
    """Of inverse dynamics and of cloning, from encoded actions, which are 0 where unknown."""
    labelled = true.any(-1)
    inverse = (guesses.inferred - true).square().sum(-1) * (labelled & ~shown.any(-1))
    return inverse, (guesses.foreseen - guesses.inferred.detach()).square().sum(-1) * ~labelled
