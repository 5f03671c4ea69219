"""The repeated part of the transformer. Its shapes are static, so it compiles once."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MODULATIONS = 6
"""A shift, a scale and a gate, for attention and for the MLP."""


def rotations(rows: int, columns: int, features: int, device: torch.device) -> Tensor:
    """(2, L, 1, features): cosines and signed sines that rotate a head by its patch's place."""
    quarter = features // 4
    rates = 1.5 * 50 ** -(torch.arange(quarter, device=device) / quarter)
    places_L = torch.arange(rows * columns, device=device)[:, None]
    angles = torch.cat([places_L // columns * rates, places_L % columns * rates], dim=1)
    cosines, sines = angles.cos(), angles.sin()
    return torch.stack([cosines.repeat(1, 2), torch.cat([-sines, sines], dim=1)])[:, :, None]


def normalised(features: Tensor) -> Tensor:
    return F.layer_norm(features, features.shape[-1:])


class Block(nn.Module):
    def __init__(self, width: int, heads: int, attends: bool) -> None:
        super().__init__()
        self.heads = heads
        self.offsets = nn.Parameter(torch.zeros(MODULATIONS, 1, width))
        self.mix, self.mixed = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        if attends:
            self.ask, self.answer = nn.Linear(width, width), nn.Linear(width, width)
            self.offer = nn.Linear(width, 2 * width)

    def keys_and_values(self, context_BLD: Tensor) -> Tensor:
        """(2, B, heads, L, features). They do not depend on the noise, so a sampler keeps them."""
        keys, values = self.offer(context_BLD).unflatten(-1, (2, self.heads, -1)).unbind(2)
        return torch.stack([normalised(keys).to(values.dtype), values]).transpose(2, 3)

    def forward(
        self, patches_BLD: Tensor, modulation_BMD: Tensor, turns: Tensor, context: Tensor | None
    ) -> Tensor:
        """`context` is the scene tokens (B, L, D), or what `keys_and_values` made of them."""
        settings = modulation_BMD[:, :, None] + self.offsets
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = settings.unbind(1)

        inputs = torch.addcmul(shift, normalised(patches_BLD), 1 + scale)
        queries, keys, values = self.mix(inputs).unflatten(-1, (3, self.heads, -1)).unbind(2)
        queries, keys = (_rotated(normalised(x), turns).to(values.dtype) for x in (queries, keys))
        mixed = _attend(queries, keys.transpose(1, 2), values.transpose(1, 2))
        patches_BLD = torch.addcmul(patches_BLD, self.mixed(mixed), 1 + gate)

        if context is not None:
            keys, values = self.keys_and_values(context) if context.ndim == 3 else context
            queries = self.ask(normalised(patches_BLD)).unflatten(-1, (self.heads, -1))
            found = _attend(normalised(queries).to(values.dtype), keys, values)
            patches_BLD = patches_BLD + self.answer(found)

        inputs = torch.addcmul(mlp_shift, normalised(patches_BLD), 1 + mlp_scale)
        return torch.addcmul(patches_BLD, self.narrow(F.gelu(self.widen(inputs))), 1 + mlp_gate)


def _rotated(heads: Tensor, turns: Tensor) -> Tensor:
    return torch.addcmul(heads * turns[0], heads.roll(heads.shape[-1] // 2, -1), turns[1])


def _attend(queries_BLHD: Tensor, keys_BHLD: Tensor, values_BHLD: Tensor) -> Tensor:
    """With no mask, so that the fused kernels apply."""
    found = F.scaled_dot_product_attention(queries_BLHD.transpose(1, 2), keys_BHLD, values_BHLD)
    return found.transpose(1, 2).flatten(2)
