"""A round of message passing between neighbours, then a transformer over a world's entities.

A row is a character or a projectile, and a pair is two rows that are near each other.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from agora.models.saved import Depth, Positive, Rate
from agora.tokenize.simulation import (
    CURRENT_FIELDS,
    DAMAGES,
    IGNORED,
    LAUNCHES,
    PAIR_FIELDS,
    PLAIN_PAIR_FIELDS,
    ROW_FIELDS,
    TARGETS,
    Inputs,
    inputs,
    plain_inputs,
)
from agora.tokenize.walls import GRID
from agora.world.kinds import PHASES, Animation, Kind
from agora.world.motion import BRANCHES, DIRECTIONS
from agora.world.records import Records
from agora.world.state import NOBODY, Flight
from agora.world.terrain import CELL


@dataclass(frozen=True, kw_only=True)
class SimulationConfig:
    width: Positive = 96
    """Features per character or projectile: a multiple of heads."""
    depth: Depth = 2
    """Transformer blocks."""
    heads: Positive = 4
    """Of attention."""
    hidden: Positive = 192
    """Features inside a block's MLP."""
    pair_width: Positive = 64
    """Features per pair of neighbours."""
    plain: bool = False
    """Whether it goes without the features that do part of the collision test."""
    muon: bool = True
    """Whether its matrices are trained with Muon."""
    batch: Positive = 48
    """Ticks per step."""
    learning_rate: Rate = 4e-3
    """AdamW's, at its peak."""

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")

    def inputs(self, states: Records, actions: Records) -> Inputs:
        return (plain_inputs if self.plain else inputs)(states, actions)


SMALL = SimulationConfig()
PLAIN = SimulationConfig(plain=True, pair_width=96)
BASE = SimulationConfig(
    width=256,
    depth=5,
    heads=8,
    hidden=840,
    pair_width=96,
    muon=False,
    batch=32,
    learning_rate=1.5e-3,
)

_CLASSES = {
    "branch": BRANCHES,
    "facing": DIRECTIONS,
    "animation": len(Animation),
    "launch": LAUNCHES,
    "turn": DIRECTIONS,
    "flight": len(Flight),
}
_KIND, _ANIMATION, _PHASE = (list(ROW_FIELDS).index(n) for n in ("kind", "animation", "phase"))
_PHASE_WIDTH, _WALL_WIDTH = 12, 3


class FieldEncoder(nn.Module):
    """Integers to features. A learned vector per value lets a rule switch at an exact number."""

    def __init__(self, fields: dict[str, tuple[int, int]], width: int, embedded: int) -> None:
        super().__init__()
        low, high = np.array(list(fields.values())).T
        sizes = (high - low + 1)[:embedded]
        self.low, self.high, self.first = (
            nn.Buffer(torch.tensor(values), persistent=False)
            for values in (low, high, np.cumsum(sizes) - sizes - low[:embedded])
        )
        self.values = nn.EmbeddingBag(int(sizes.sum()), width, mode="sum")
        self.slopes = nn.Linear(len(fields), width)
        nn.init.normal_(self.values.weight, std=0.1)

    def forward(self, fields_NF: Tensor) -> Tensor:
        clamped_NF = fields_NF.clamp(self.low, self.high)
        scaled_NF = (2 * clamped_NF - self.low - self.high) / (self.high - self.low)
        return self.values(clamped_NF[:, : len(self.first)] + self.first) + self.slopes(scaled_NF)


def mlp(width: int, hidden: int) -> nn.Module:
    layers = nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
    return nn.Sequential(*layers)


def _fourier_features(values: int, width: int, shortest: int) -> Tensor:
    """A start for a table, in which near values have near vectors."""
    periods = shortest * 20 ** torch.linspace(0, 1, width)
    return torch.sin(2 * torch.pi * (torch.arange(values)[:, None] / periods + torch.rand(width)))


class PackedBlock(nn.Module):
    """A pre-norm transformer block on packed rows, which are padded for attention alone."""

    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.proj = nn.Linear(config.width, config.width)
        self.mlp = mlp(config.width, config.hidden)

    def forward(self, rows_ND: Tensor, padded_index_N: Tensor, present_BL: Tensor) -> Tensor:
        packed = self.qkv(self.norm(rows_ND))
        padded = packed.new_zeros(present_BL.numel(), packed.shape[1]).index_copy(
            0, padded_index_N, packed
        )
        query, key, value = rearrange(
            padded, "(b l) (three h d) -> three b h l d", b=len(present_BL), three=3, h=self.heads
        )
        attended = F.scaled_dot_product_attention(query, key, value, present_BL[:, None, None])
        attended = rearrange(attended, "b h l d -> (b l) (h d)").index_select(0, padded_index_N)
        rows_ND = rows_ND + self.proj(attended)
        return rows_ND + self.mlp(rows_ND)


class Prediction(NamedTuple):
    logits: dict[str, Tensor]
    """By target. Class 0 of `source` is nobody, and class k the row's kth pair."""
    pairs: Tensor
    first_pair: Tensor


class Simulation(nn.Module):
    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        width, pair_width = config.width, config.pair_width
        self.row_embed = FieldEncoder(ROW_FIELDS, width, CURRENT_FIELDS)
        self.phase_embed = nn.Embedding(len(Kind) * len(Animation) * PHASES, _PHASE_WIDTH)
        self.config, wall_width = config, _WALL_WIDTH if config.plain else 1
        self.wall_embed = nn.Linear(GRID * GRID * wall_width + _PHASE_WIDTH, width)
        self.row_mlp = mlp(width, config.hidden)
        pair_fields = PLAIN_PAIR_FIELDS if config.plain else PAIR_FIELDS
        self.pair_embed = FieldEncoder(pair_fields, pair_width, len(pair_fields))
        self.endpoints = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * pair_width))
        self.pair_mlp = mlp(pair_width, 2 * pair_width)
        self.aggregate = nn.Linear(pair_width, width)
        self.blocks = nn.ModuleList(PackedBlock(config) for _ in range(config.depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(_CLASSES.values())))
        self.hit_mlp = mlp(pair_width, pair_width)
        self.source = nn.Linear(pair_width, 1)
        self.damage = nn.Linear(pair_width, DAMAGES)
        nn.init.zeros_(self.phase_embed.weight)
        if config.plain:
            self.distance_embed = nn.Embedding(2 * CELL + 1, _WALL_WIDTH)
            for table, shortest in ((self.distance_embed, 30), (self.pair_embed.values, 12)):
                table.weight.data = (
                    _fourier_features(len(table.weight), table.embedding_dim, shortest) / 2
                )

    def forward(self, inputs: Inputs) -> Prediction:
        device = self.source.weight.device
        fields, walls, places, pairs, links = (torch.from_numpy(x).to(device) for x in inputs)
        fields, (own_E, other_E) = fields.long(), links.T.contiguous()

        phase_N = fields[:, _KIND] * len(Animation) + fields[:, _ANIMATION]
        phase_N = phase_N * PHASES + fields[:, _PHASE].clamp(0, PHASES - 1)
        walls = (
            self.distance_embed(walls.long() + CELL) if self.config.plain else walls / CELL - 0.5
        )
        near = torch.cat([walls.flatten(1), 8 * self.phase_embed(phase_N)], dim=1)
        rows_ND = self.row_embed(fields) + self.wall_embed(near)
        rows_ND = rows_ND + self.row_mlp(rows_ND)

        as_own, as_other = self.endpoints(rows_ND).chunk(2, dim=1)
        pairs_ED = self.pair_embed(pairs.long()) + as_own.index_select(0, own_E)
        pairs_ED = pairs_ED + as_other.index_select(0, other_E)
        pairs_ED = pairs_ED + self.pair_mlp(pairs_ED)
        pooled = pairs_ED.new_zeros(len(fields), pairs_ED.shape[1])
        rows_ND = rows_ND + self.aggregate(pooled.index_add(0, own_E, F.relu(pairs_ED - 1)))

        worlds, length = int(inputs.places[-1, 0]) + 1, int(inputs.places[:, 2].max()) + 1
        padded_index_N = places[:, 0] * length + places[:, 2]
        present = torch.zeros(worlds * length, dtype=torch.bool, device=device)
        present_BL = present.index_fill(0, padded_index_N, True).view(worlds, length)
        for block in self.blocks:
            rows_ND = block(rows_ND, padded_index_N, present_BL)
        parts = self.head(rows_ND).float().split(list(_CLASSES.values()), dim=1)

        pairs_ED = pairs_ED + self.hit_mlp(pairs_ED)
        first_N = torch.searchsorted(own_E, torch.arange(len(fields), device=device))
        rank_E = torch.arange(len(own_E), device=device) - first_N[own_E] + 1
        most = int(np.bincount(inputs.links[:, 0], minlength=1).max())
        sources = torch.full((len(fields), most + 1), -torch.inf, device=device)
        sources[:, 0] = 0
        sources[own_E, rank_E] = self.source(pairs_ED)[:, 0].float()
        logits = dict(zip(_CLASSES, parts, strict=True)) | {"source": sources}
        return Prediction(logits, pairs_ED, first_N)

    @torch.inference_mode()
    def choose(self, inputs: Inputs) -> np.ndarray:
        """The likeliest outcome for each row, laid out like `tokenize.simulation.targets`."""
        if not len(inputs.rows):
            return np.zeros((0, len(TARGETS)), np.int64)
        return self._likeliest(self(inputs))

    @torch.inference_mode()
    def choose_and_score(self, inputs: Inputs, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`choose`, and from the same pass the probability of each row's true targets, (N,)."""
        prediction = self(inputs)
        logs_N = torch.zeros(len(true), device=prediction.pairs.device)
        for name, (logits, wanted) in self.logits_and_targets(prediction, true).items():
            rows = torch.from_numpy(true[:, -1] >= 0) if name == "damage" else slice(None)
            logs_N[rows] -= F.cross_entropy(logits, wanted, ignore_index=IGNORED, reduction="none")
        return self._likeliest(prediction), logs_N.exp().cpu().numpy()

    def logits_and_targets(
        self, prediction: Prediction, true: np.ndarray
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """Each target's logits and true classes. Damage has them only for rows that are hit."""
        logits, pairs_ED, first_N = prediction
        wanted = dict(zip(TARGETS, torch.from_numpy(true).to(first_N.device).T, strict=True))
        pair_N = wanted["source"]
        logits = logits | {"damage": self.damage(pairs_ED[pair_N[pair_N >= 0]]).float()}
        wanted["damage"] = wanted["damage"][pair_N >= 0]
        wanted["source"] = torch.where(
            pair_N >= 0, pair_N - first_N + 1, pair_N + (pair_N == NOBODY)
        )
        return {name: (logits[name], wanted[name]) for name in TARGETS}

    def _likeliest(self, prediction: Prediction) -> np.ndarray:
        logits, pairs_ED, first_N = prediction
        chosen = {name: values.argmax(dim=1) for name, values in logits.items()}
        hit_N = chosen["source"] > 0
        chosen["source"] = torch.where(hit_N, first_N + chosen["source"] - 1, NOBODY)
        chosen["damage"] = torch.zeros_like(first_N)
        chosen["damage"][hit_N] = self.damage(pairs_ED[chosen["source"][hit_N]]).argmax(dim=1)
        return torch.stack([chosen[name] for name in TARGETS], dim=1).cpu().numpy()
