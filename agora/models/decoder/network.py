"""Attention pooling and an MLP, on the patches of a frozen backbone."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora.base.errors import AgoraError
from agora.models.actions import ACTION_FIELDS
from agora.models.flow.causal.network import CausalNetwork, context_of
from agora.models.flow.causal.sketch import GUIDES
from agora.models.flow.conditioning import LR_SCALE
from agora.models.flow.config import FRAMES, TINY, FlowConfig
from agora.models.flow.inference import network_for
from agora.models.flow.network import Conditioning, FlowNetwork, to_pixels
from agora.models.saved import Positive, Rate, Size
from agora.tokenize.sprite_tiles import LIGHT
from agora.tokenize.tokens import FIELDS, TOKENS

LARGEST_SHARE = 0.05
"""Of the backbone's parameters."""
LONGEST_CHUNK = 64
POOL_HEADS = 2
"""Of attention pooling. The decoder also takes the maximum and the mean over all patches."""
PATCH_DROPOUT = 0.5
"""Where patches are read in place, a few episodes would otherwise be learned by heart."""


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    FITTED: ClassVar = ("backbone", "backbone_digest", "commonest", *ACTION_FIELDS)

    backbone: FlowConfig = TINY
    """Training sets it to that of `--backbone`."""
    backbone_digest: str | None = None
    """Of its weights, or None if it is untrained."""
    width: Size = 0
    """Features per patch. By default, as many as keep it under 5% of the backbone."""
    in_place: Size = 0
    """How many of those also reach the MLP unpooled, for each patch."""
    stride: Size = 1
    choices: tuple[Size, ...] = ()
    centres: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    """These three are as in `FlowConfig`, for the game that the decoder plays."""
    commonest: tuple[float, ...] = ()
    """The baseline: the commonest action in training, with means for continuous columns."""
    chunk: Positive = 1
    """How many frames' actions it predicts at once."""
    replan: Positive = 1
    """How many of those it plays before it looks again."""
    sample: bool = True
    """Whether discrete actions are sampled in play. If not, it takes the likeliest."""
    labels: Size = 0
    """How many steps of the training split it may learn from, or 0 for all."""
    labels_seed: Size = 0
    """Chooses among episodes that hold equally many of those steps."""
    batch: Positive = 32
    """Clips a step, on each rank."""
    learning_rate: Rate = 5e-3
    """AdamW's, at its peak."""

    def __post_init__(self) -> None:
        if not self.replan <= self.chunk <= LONGEST_CHUNK:
            raise AgoraError(
                f"chunk runs from replan={self.replan} to {LONGEST_CHUNK}, not {self.chunk}"
            )

    @property
    def outputs(self) -> list[int]:
        """For each column of an action: its logits, or its one value."""
        return [count or 1 for count in self.choices]


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.chunk, self.in_place = config.chunk, min(config.in_place, config.width)
        width, (rows, columns) = config.width, config.backbone.grid
        self.proj = nn.Linear(2 * config.backbone.width, width)
        self.row_embed = nn.Parameter(0.3 * torch.randn(rows, 1, width))
        self.column_embed = nn.Parameter(0.3 * torch.randn(columns, width))
        self.pool_logits = nn.Linear(width, POOL_HEADS, bias=False)
        self.pool_bias = nn.Parameter(torch.zeros(rows * columns, POOL_HEADS))
        self.head = nn.Sequential(
            nn.LayerNorm((POOL_HEADS + 2) * width),
            nn.Linear((POOL_HEADS + 2) * width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, config.chunk * sum(config.outputs)),
        )
        if self.in_place:
            self.flat = nn.Linear(rows * columns * self.in_place, 2 * width, bias=False)
        self.summarised = bool(config.backbone.inverse_dynamics)
        if self.summarised:
            self.summary = nn.Linear(2 * config.backbone.width, 2 * width, bias=False)

    def forward(self, features_BLD: Tensor) -> Tensor:
        """(B, chunk, outputs), from `backbone_features`."""
        if self.summarised:
            features_BLD, summary_BD = features_BLD[:, :-1], features_BLD[:, -1]
        if self.in_place and self.training:
            kept = F.dropout(torch.ones_like(features_BLD[..., :1]), PATCH_DROPOUT)
            features_BLD = features_BLD * kept
        projected_BLD = self.proj(features_BLD)
        pos_embed = (self.row_embed + self.column_embed).flatten(0, 1)
        patches_BLD = F.gelu(projected_BLD[:, 1:] + pos_embed)
        weights = (self.pool_logits(patches_BLD) + LR_SCALE * self.pool_bias).softmax(dim=1)
        attended = (weights.mT @ patches_BLD).flatten(1)
        pooled = [attended, patches_BLD.amax(dim=1), projected_BLD[:, 0]]
        hidden_BD = self.head[:2](torch.cat(pooled, dim=1))
        if self.in_place:
            hidden_BD = hidden_BD + self.flat(projected_BLD[:, 1:, : self.in_place].flatten(1))
        if self.summarised:
            hidden_BD = hidden_BD + self.summary(summary_BD)
        return self.head[2:](hidden_BD).float().unflatten(1, (self.chunk, -1))


def centred(features_BLD: Tensor) -> Tensor:
    """(B, 1 + L, D): what all patches share, which is most of a feature; then how each differs."""
    own = features_BLD - (shared := features_BLD.float().mean(dim=1, keepdim=True))
    return torch.cat([shared, own * (own.square().mean(1, keepdim=True) + 1e-5).rsqrt()], dim=1)


@torch.no_grad()
def backbone_features(backbone: FlowNetwork | CausalNetwork, frames: Tensor) -> Tensor:
    """Of a view's last frames. All that would tell the future is masked: action, scene, picture."""
    history = to_pixels(frames.to(next(backbone.parameters()).device, non_blocking=True))
    if isinstance(backbone, CausalNetwork):
        return _causal_features(backbone, history)
    return centred(_two_frame_features(backbone, history))


def _two_frame_features(backbone: FlowNetwork, history: Tensor) -> Tensor:
    config = backbone.config
    zeros_B, sprite_tiles = history.new_zeros(len(history)), None
    if config.reads == "scene":
        inputs = history.new_zeros(len(history), FRAMES, TOKENS, FIELDS)
        sprite_tiles = history.new_zeros(0, LIGHT + 1)
    else:
        shape = (len(history), FRAMES, config.stride, config.agents, len(config.choices))
        inputs = history.new_full(shape, torch.nan)
    embedded = backbone.embed(Conditioning(history, zeros_B, inputs, sprite_tiles))
    blank = torch.zeros_like(history[:, :1]).expand(-1, FRAMES, -1, -1, -1)
    # The blocks may drop what a picture shows, because the backbone can copy its pixels.
    first_BLD = embedded.patches - backbone.pos_embed
    return torch.cat([first_BLD, backbone.features(blank, zeros_B, embedded)], dim=2)


def _causal_features(backbone: CausalNetwork, history: Tensor) -> Tensor:
    """Each patch after a third of the blocks, and after two thirds, where the encoder ends.

    A backbone that learned inverse dynamics adds a last row: its summary of the second set.
    """
    config, shape = backbone.config, (len(history), 1, 1)
    inputs = history.new_full(
        (*shape, config.stride, config.agents, len(config.choices)), torch.nan
    )
    if config.reads == "scene":
        inputs = history.new_zeros(*shape, GUIDES, *history.shape[2:4])
    past = history.movedim(4, 2)[:, None]
    context = context_of(past, past.new_zeros(past.shape[:3]), inputs)
    encoded = backbone.encode(context, drawn=1)[0]
    features = centred(torch.cat([encoded.halfway, encoded.patches], dim=-1)[:, 0, 0])
    if not config.inverse_dynamics:
        return features
    return torch.cat([features, backbone.action_heads.summary(encoded.patches)[:, 0]], dim=1)


def compact(config: DecoderConfig) -> DecoderConfig:
    """With a third of the backbone's width, or less if that is needed to stay small."""

    def size(module: nn.Module) -> int:
        return sum(weight.numel() for weight in module.parameters())

    with torch.device("meta"):
        most = LARGEST_SHARE * size(network_for(config.backbone))
        for width in range(config.backbone.width // 3, 1, -1):
            if size(Decoder(config := replace(config, width=width))) < most:
                return config
    raise AgoraError(
        f"no decoder for {len(config.choices)} action columns fits in {LARGEST_SHARE:.0%} of this "
        "backbone's size: use a larger backbone"
    )
