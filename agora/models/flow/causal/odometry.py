"""Recalling the earlier frames that were seen from where the next one will be, by path integration.

Each action is learned as a step in a space of places, so no pose is needed. The pixels themselves
are recalled: a network that warps its last frame never learns to pass colours through attention.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora.models.precision import in_float32

DIMENSIONS, STEP = 4, 8.0
"""Of the space of places; and a scale, with which steps grow long in few updates."""
REACH = 4.0
"""An earlier frame that is nearer than this is likelier to be recalled than none."""
ALIKE = 0.25
"""Two frames look alike if their squared difference is under this share of a frame's variance."""


class Odometry(nn.Module):
    def __init__(self, action_features: int) -> None:
        super().__init__()
        self.steps = nn.Parameter(0.1 * torch.randn(action_features, DIMENSIONS))

    def forward(self, actions_NSF: Tensor, frames: int) -> Tensor:
        """Logits (N, frames, S): whether each of the last steps ends where each step began."""
        with in_float32(actions_NSF):
            steps = STEP * actions_NSF.float() @ self.steps.float()
            after = steps.cumsum(1)
            gaps = after[:, -frames:, None] - (after - steps)[:, None]
            return REACH - (gaps.square().sum(-1) + 1e-2).sqrt()


def recalled(logits_NTS: Tensor, frames_NSCHW: Tensor, guess_NTCHW: Tensor) -> Tensor:
    """How the near frames differ from a guess, or 0 if none is near."""
    with in_float32(frames_NSCHW):
        weights = F.pad(logits_NTS.detach(), (0, 1)).softmax(-1)[..., :-1]
        found = (weights @ frames_NSCHW.flatten(2)).view_as(guess_NTCHW)
        return found - weights.sum(-1)[..., None, None, None] * guess_NTCHW


def recall_error(logits_NTT: Tensor, frames_NSCHW: Tensor) -> Tensor:
    """(N, T): a cross-entropy on which frame looks like the next one, if any does.

    The frames are those that each step starts from, and then the last.
    """
    with in_float32(frames_NSCHW):
        pixels = F.adaptive_avg_pool2d(frames_NSCHW.flatten(0, 1), (12, 16))
        contrast = pixels.var((2, 3)).mean() + 1e-3
        pixels = pixels.flatten(1).unflatten(0, frames_NSCHW.shape[:2])
        errors = (pixels[:, 1:, None] - pixels[:, None, :-1]).square().mean(-1) + 1e-5
        likeness = 3 * (ALIKE * contrast / errors).log()
        future = torch.full_like(errors[0], -1e4).triu(1)
        wanted, found = (F.pad(x + future, (0, 1)) for x in (likeness, logits_NTT))
        return -(wanted.softmax(-1) * found.log_softmax(-1)).sum(-1)
