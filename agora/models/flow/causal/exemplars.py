"""Training frames that restore a moving view, which a small network would let fade.

Each drawn frame is matched with the exemplar that is most like it, under a warp of the kind that
the game's own motion makes. A Kalman filter then blends that in, most where the frame is in doubt.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora.models.flow.causal.alignment import aligned, flow_of, inside, weighted_mean
from agora.models.flow.causal.optical_flow import warped
from agora.models.flow.network import to_pixels

MOTIONS, CELLS = 4, (6, 10)
"""With more motions an exemplar fits a bent frame, and so walls stay bent."""
SHIFTS = (-1.0, -0.5, 0.0, 0.5, 1.0)
"""Amounts of the commonest motion at which thumbnails are compared."""
CANDIDATES = 7
SETTLING = 0.5
"""Where an exemplar lies, this share of the remaining doubt goes too, so the next counts less."""
DRIFT, BLUR = 0.002, 0.02
"""Doubt runs from 0 to 1. It grows by this in each step, and by this for each pixel moved."""
NOISE = 0.05
"""An exemplar is doubted by this times its squared mismatch."""
STRAIN, COVER, FILL = 0.12, 0.6, 0.6
"""Beside its mismatch, what an exemplar costs for its warp, and for the share of the frame that it
leaves bare: if it is the main one, and if it is to fill what that one leaves."""


class Anchor(NamedTuple):
    """What a view's restoring carries from one frame to the next."""

    doubt: Tensor
    """(N, 1, H, W): how far each pixel may have drifted from the game's look."""
    held: Tensor
    """(N, 1 + MOTIONS): the last exemplar's number, and its warp."""


class Match(NamedTuple):
    """Two exemplars for each frame: the main one, and one for what that leaves bare."""

    held: Tensor
    mismatch: Tensor
    """(N, 2): 0 for the same picture, and over 1 for an unrelated one."""


class Exemplars(nn.Module):
    def __init__(self, count: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.frames = nn.Buffer(torch.zeros(count, 3, *size[::-1], dtype=torch.uint8))
        self.thumbnails = nn.Buffer(torch.zeros(count, 5 * CELLS[0] * CELLS[1]))
        self.motions = nn.Buffer(torch.zeros(MOTIONS, 2, *size[::-1]))
        """The principal components of the game's optical flow, the largest first."""

    def forward(self, frames: Tensor, flow: Tensor, anchor: Anchor) -> tuple[Tensor, Anchor]:
        """`flow` is that by which the network moved the last frames to draw these."""
        speed = flow.norm(dim=1, keepdim=True)
        doubt = warped(anchor.doubt, flow, "bilinear") + DRIFT + BLUR * speed.clamp(max=2)
        doubt = (doubt + 1 - inside(flow)).clamp(max=1)
        motions = self.motions.flatten(1)
        moved = flow.flatten(1) @ motions.T / (motions.square().sum(1) + 1e-6)
        held, mismatch = self.match(frames, 1.1 - doubt, anchor.held + F.pad(moved, (1, 0)))
        for one, error in zip(held.unbind(1), mismatch.unbind(1), strict=True):
            flow = flow_of(one[:, 1:], self.motions)
            found = warped(to_pixels(self.frames[one[:, 0].long()]), flow).clamp(-1, 1)
            noise = NOISE * error.view(-1, 1, 1, 1) ** 2 + 1e-4
            gain = inside(flow) * doubt / (doubt + noise)
            frames, doubt = frames.lerp(found, gain), doubt * (1 - gain)
            doubt = doubt * (1 - inside(flow) * SETTLING)
        return frames, Anchor(doubt, held[:, 0])

    def match(self, frames: Tensor, weights: Tensor, held: Tensor) -> Match:
        """The best of the `held` exemplar and those with the nearest thumbnails."""
        tried = torch.cat([held[:, None], self._nearest(frames, weights)], dim=1)
        numbers, amounts = tried.flatten(0, 1).split([1, MOTIONS], dim=1)
        sources = to_pixels(self.frames[numbers[:, 0].long()])
        targets, counted = (x.repeat_interleave(tried.shape[1], 0) for x in (frames, weights))
        sources, targets, counted, motions = (
            F.avg_pool2d(x, 2) for x in (sources, targets, counted, self.motions / 2)
        )
        for cell in (2, 1):
            amounts = aligned(sources, targets, counted, motions, amounts, cell, 1 + cell)
        flow = flow_of(amounts, motions)
        mismatch = _mismatch(warped(sources, flow, "bilinear"), targets, counted * inside(flow))
        bare = (1 - inside(flow)).view(*tried.shape[:2], -1)
        costs = (mismatch + STRAIN * amounts.square().sum(1)).view(tried.shape[:2])
        rows = torch.arange(len(tried), device=tried.device)
        main = (costs + COVER * bare.mean(2)).argmin(1)
        left = bare[rows, main, None] + 0.01
        second = (costs + FILL * (bare * left).sum(2) / left.sum(2)).argmin(1)
        best = (torch.stack([main, second], dim=1) + tried.shape[1] * rows[:, None]).flatten()
        source = to_pixels(self.frames[numbers[best, 0].long()])
        targets, counted = (x.repeat_interleave(2, 0) for x in (frames, weights))
        amounts = aligned(source, targets, counted, self.motions, amounts[best], 1, 1)
        held = torch.cat([numbers[best], amounts], dim=1)
        return Match(held.unflatten(0, (-1, 2)), mismatch[best].view(-1, 2))

    def _nearest(self, frames: Tensor, weights: Tensor) -> Tensor:
        """(N, CANDIDATES, 1 + MOTIONS)"""
        shifts = torch.linspace(SHIFTS[0], SHIFTS[-1], len(SHIFTS), device=frames.device)
        flow = (-shifts.view(-1, 1, 1, 1) * self.motions[0]).repeat(len(frames), 1, 1, 1)
        shown = torch.cat([frames, weights], dim=1).repeat_interleave(len(SHIFTS), 0)
        shown, counted = warped(shown, flow, "nearest").split([3, 1], dim=1)
        counted = F.adaptive_avg_pool2d(counted * inside(flow), CELLS).square()
        counted = F.normalize(counted.repeat(1, 5, 1, 1).flatten(1), 1)
        wanted = thumbnails(shown)
        distances = (
            counted @ self.thumbnails.square().T - 2 * (counted * wanted) @ self.thumbnails.T
        )
        distances = distances + (counted * wanted.square()).sum(1, keepdim=True)
        distances = distances.view(len(frames), len(SHIFTS), -1) * (1 + 0.3 * shifts.abs()[:, None])
        least, shift = distances.min(dim=1)
        numbers = least.topk(CANDIDATES, largest=False).indices
        return F.pad(torch.stack([numbers, shifts[shift.gather(1, numbers)]], -1), (0, MOTIONS - 1))


def thumbnails(frames_NCHW: Tensor) -> Tensor:
    """Each cell's colour, and how much it changes across and down."""
    shades = frames_NCHW.mean(1, keepdim=True)
    parts = frames_NCHW, 3 * shades.diff(dim=3).abs(), 3 * shades.diff(dim=2).abs()
    return torch.cat([F.adaptive_avg_pool2d(x, CELLS) for x in parts], dim=1).flatten(1)


def _mismatch(one: Tensor, other: Tensor, weights: Tensor) -> Tensor:
    """The squared error as a share of the contrast, place by place, as in SSIM.

    Plain error would favour dark and flat exemplars.
    """

    def nearby(values: Tensor) -> Tensor:
        return F.avg_pool2d(values, 5, ceil_mode=True)

    contrast = sum(nearby(x.square()) - nearby(x).square() for x in (one, other))
    error = nearby((one - other).square()).mean(1, keepdim=True)
    shares = error / (error / 2 + torch.as_tensor(contrast).mean(1, keepdim=True) / 2 + 2e-3)
    return weighted_mean(shares, nearby(weights)).flatten()
