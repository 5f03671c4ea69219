"""Aligning two pictures by a smooth warp, with the Gauss-Newton method and a Gaussian prior."""

import torch
import torch.nn.functional as F
from torch import Tensor

from agora.models.flow.causal.optical_flow import warped

POWERS = [(x, y) for x in range(4) for y in range(4 - x)]
TERMS = 2 * len(POWERS)
"""A warp is a cubic polynomial across, and one down."""
EVIDENCE = 200
"""How many independent pixels a picture counts as, against the prior."""
LEAST_ERROR = 2e-4


def polynomials(height: int, width: int, device: torch.device) -> Tensor:
    """(TERMS, 2, H, W): optical flows, of one pixel at most."""
    y, x = (torch.linspace(-1, 1, side, device=device) for side in (height, width))
    terms = torch.stack([x**across * y[:, None] ** down for across, down in POWERS])
    return torch.cat([F.pad(terms[:, None], (0, 0, 0, 0, *sides)) for sides in ((0, 1), (1, 0))])


def inside(flow: Tensor) -> Tensor:
    """(N, 1, H, W): 1 where a place's content was in the frame, and 0 where it was not."""
    (height, width), device = flow.shape[-2:], flow.device
    across = flow[:, :1] + torch.arange(width, device=device) - (width - 1) / 2
    down = flow[:, 1:] + torch.arange(height, device=device)[:, None] - (height - 1) / 2
    margin = torch.minimum(width / 2 - across.abs(), height / 2 - down.abs())
    return (margin + 0.5).clamp(0, 1)


def flow_of(amounts_NK: Tensor, motions_K2HW: Tensor) -> Tensor:
    return (amounts_NK @ motions_K2HW.flatten(1)).unflatten(1, motions_K2HW.shape[1:])


def aligned(
    sources: Tensor,
    targets: Tensor,
    weights: Tensor,
    motions: Tensor,
    amounts: Tensor,
    cell: int,
    steps: int = 3,
) -> Tensor:
    """Better `amounts` (N, K) of `motions`, with which to warp `sources` onto `targets`.

    It works on cells of that many pixels, and the amounts' prior is a standard normal.
    """
    sources, targets, weights, motions = (
        F.avg_pool2d(x, cell) for x in (sources, targets, weights, motions / cell)
    )
    prior = torch.eye(len(motions), device=motions.device)
    for _ in range(steps):
        flow = flow_of(amounts, motions)
        moved = warped(sources, flow, "bilinear")
        counted, errors = weights * inside(flow), targets - moved
        errors = errors - weighted_mean(errors, counted)
        spread = weighted_mean(errors.square().mean(1, keepdim=True), counted) + LEAST_ERROR
        counted = counted * EVIDENCE / (spread * (counted.sum((2, 3), keepdim=True) + 1))
        x, y = _slopes((moved + targets) / 2)
        xx, xy, yy, ex, ey = (
            (counted * (a * b).mean(1, keepdim=True)).flatten(1)[:, None]
            for a, b in ((x, x), (x, y), (y, y), (errors, x), (errors, y))
        )
        across, down = motions.flatten(2).unbind(1)
        curvature = (xx * across + xy * down) @ across.T + (xy * across + yy * down) @ down.T
        pull = (ex @ across.T + ey @ down.T)[:, 0] - amounts
        amounts = amounts + (torch.linalg.inv_ex(curvature + prior)[0] @ pull[..., None])[..., 0]
    return amounts


def weighted_mean(values_NCHW: Tensor, weights_N1HW: Tensor) -> Tensor:
    total = weights_N1HW.sum((2, 3), keepdim=True) + 1e-6
    return (values_NCHW * weights_N1HW).sum((2, 3), keepdim=True) / total


def _slopes(pictures: Tensor) -> tuple[Tensor, Tensor]:
    edged = F.pad(pictures / 2, (1, 1, 1, 1), "replicate")
    return edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2], edged[..., 2:, 1:-1] - edged[
        ..., :-2, 1:-1
    ]
