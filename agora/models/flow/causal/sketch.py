"""The sketch at full size: learned pixels for each sprite tile, alpha-composited."""

from typing import NamedTuple

import torch
import torch.distributed as distributed
import torch.nn.functional as F
from torch import Tensor, nn

from agora.models.flow.config import FlowConfig
from agora.tokenize.sprite_tiles import SIDE, SPRITE_TILES
from agora.world.terrain import FULL_LIGHT

GUIDES = 5
"""Channels that the network is given: the sketch's colours, its light level, and its planes."""
OPACITY_SCALE = 10
TABLE_RATE = 0.15
"""A tile's first step, in colours that run from 0 to 1."""


class Tiles(NamedTuple):
    """Rows of `sprite_tiles`, counted back to front, placed within their frame or crop."""

    placed: Tensor


class TileTable(nn.Module):
    """A colour and an opacity for each cell of each tile.

    A step touches few of its rows, so it has an optimiser of its own.
    """

    def __init__(self, tiles: int, cell: int) -> None:
        super().__init__()
        self.cell = cell
        self.rows = nn.Parameter(torch.zeros(tiles, 4 * (SIDE // cell) ** 2))
        self.visits = nn.Parameter(torch.zeros(tiles, 1), requires_grad=False)

    def forward(self, numbers_S: Tensor) -> Tensor:
        """(S, 4, SIDE, SIDE)"""
        sparse = self.rows.device.type == "cpu" and not distributed.is_initialized()
        side = SIDE // self.cell
        cells = F.embedding(numbers_S, self.rows, sparse=sparse).view(-1, 4, side, side)
        return cells if self.cell == 1 else F.interpolate(cells, scale_factor=self.cell)

    @torch.no_grad()
    def descend(self, squares: Tensor, copy: "TileTable") -> None:
        """RMSProp on the rows that were drawn, with steps that shrink as 1/sqrt(a row's visits).

        That takes the place of an EMA, so `copy` gets the rows as they are.
        """
        assert self.rows.grad is not None
        gradient, self.rows.grad = self.rows.grad, None
        parts = self.rows, self.visits, squares, copy.rows, gradient
        rows, visits, squares, copied, gradient = (
            x.to_local() if hasattr(x, "to_local") else x for x in parts
        )
        touched: Tensor | slice = slice(None)
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            touched, gradient = gradient.indices()[0], gradient.values()
        drawn = gradient.norm(dim=1, keepdim=True) > 0
        visits[touched] += drawn
        count = visits[touched].clamp(min=1)
        mean = squares[touched]
        # After --init-from, a row has visits and no squares.
        window = torch.where(mean.amax(dim=1, keepdim=True) > 0, count.clamp(max=20), 1)
        squares[touched] = mean = mean.lerp(gradient.square(), drawn / window)
        step = gradient * (TABLE_RATE * count.rsqrt()) * (mean + 1e-18).rsqrt()
        rows[touched] = copied[touched] = rows[touched] - step


class Sketch(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.table = TileTable(SPRITE_TILES, config.cell)
        self.lighting = nn.Parameter(torch.zeros(FULL_LIGHT + 1))

    def forward(self, tiles: Tiles, frames: int, height: int, width: int) -> Tensor:
        """(N, GUIDES, H, W)"""
        frame, number, left, top, mirrored, plane, level = tiles.placed.long().unbind(1)
        pixels = self.table(number).flatten(2)

        # A margin of one tile takes what lies outside.
        tall, wide, steps = (
            height + 2 * SIDE,
            width + 2 * SIDE,
            torch.arange(SIDE, device=top.device),
        )
        corner = (frame * tall + top + SIDE) * wide + left + SIDE
        across = corner[:, None] + torch.where(mirrored[:, None] > 0, steps.flip(0), steps)
        places = (across[:, None] + wide * steps[:, None]).flatten()

        *colours, opacities = pixels.unbind(1)
        logits = OPACITY_SCALE * opacities - plane[:, None]
        shares = _visible_shares(logits.flatten(), places, frames * tall * wide).view_as(opacities)
        lit = shares * (level / FULL_LIGHT + self.lighting[level])[:, None]
        parts = *((x + 0.25) * lit for x in colours), lit, shares * (plane[:, None] / 2)
        blank = lit.new_zeros(frames * tall * wide)
        canvases = (blank.index_add(0, places, x.flatten()).view(-1, tall, wide) for x in parts)
        return 2 * torch.stack([x[:, SIDE:-SIDE, SIDE:-SIDE] for x in canvases], dim=1) - 1


def _visible_shares(logits: Tensor, places: Tensor, count: int) -> Tensor:
    """Each pixel's opacity, times the transparency of all later ones in the same place.

    Sorted by place, those products are differences of one running sum, which needs float64.
    """
    order = places.int().argsort(stable=True)
    clear = F.logsigmoid(-logits).double()
    running = torch.empty_like(clear).scatter_(0, order, clear.index_select(0, order).cumsum(0))
    ends = clear.new_zeros(count).index_add_(0, places, clear).cumsum(0).index_select(0, places)
    return logits.sigmoid() * (ends - running).float().exp()
