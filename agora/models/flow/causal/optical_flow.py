"""Optical flow, in pixels: estimating it between two frames, and moving a frame by it.

A flow (N, 2, h, w) says for each place how far across and down its content was in the last frame.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

LEVELS, ITERATIONS, WINDOW = (4, 2), 2, 7
"""Pixels in a cell of each level of the pyramid, and cells along the side of a window."""
DAMPING = 0.1
"""Of a frame's mean squared gradient. Where a window has less texture, the coarser flow stands."""


def warped(frames_NCHW: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    (height, width), device = frames_NCHW.shape[-2:], frames_NCHW.device
    across, down = F.interpolate(flow, (height, width), mode="bilinear").unbind(1)
    across = (2 * (across + torch.arange(width, device=device)) + 1) / width - 1
    down = (2 * (down + torch.arange(height, device=device)[:, None]) + 1) / height - 1
    places = torch.stack([across, down], dim=-1)
    return F.grid_sample(frames_NCHW, places, mode, "border", align_corners=False)


@torch.no_grad()
def estimated_flow(before_NCHW: Tensor, after_NCHW: Tensor) -> Tensor:
    """At half size, by the pyramidal method of Lucas and Kanade (1981). It learns nothing."""
    shades = torch.stack([before_NCHW.mean(1), after_NCHW.mean(1)], dim=1).float()
    flow = shades.new_zeros(len(shades), 2, 1, 1)
    for cell in LEVELS:
        level = F.avg_pool2d(
            F.pad(shades, [cell // 2] * 4, "replicate"), 2 * cell, cell, ceil_mode=True
        )
        before, after = level.split(1, dim=1)
        flow = F.interpolate(flow, level.shape[-2:], mode="bilinear")
        edged = F.pad(after, (1, 1, 1, 1), "replicate")
        x, y = (
            edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2],
            edged[..., 2:, 1:-1] - edged[..., :-2, 1:-1],
        )
        slopes = torch.cat([x, y], dim=1) / 2
        xx, yy, xy = windowed(torch.cat([slopes.square(), x * y / 4], dim=1)).split(1, dim=1)
        damping = DAMPING * (xx + yy).mean((2, 3), keepdim=True) + 1e-6
        xx, yy = xx + damping, yy + damping
        for _ in range(ITERATIONS):
            missed = after - warped(before, flow / cell, "bilinear")
            u, v = windowed(slopes * missed).split(1, dim=1)
            step = torch.cat([yy * u - xy * v, xx * v - xy * u], dim=1) / (xx * yy - xy * xy)
            flow = flow + cell * step.clamp(-1, 1)
    return flow


def windowed(values: Tensor) -> Tensor:
    edged = F.pad(values, [WINDOW // 2] * 4, "replicate")
    return edged.unfold(2, WINDOW, 1).mean(-1).unfold(3, WINDOW, 1).mean(-1)
