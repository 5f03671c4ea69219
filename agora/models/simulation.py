"""The simulation model: a transformer over all characters and projectiles together."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from agora.models.learner import Learner, Metrics
from agora.models.optimizer import AveragingAdamW
from agora.tokenize.simulation import (
    CURRENT_FIELDS,
    DAMAGES,
    IGNORED,
    LAUNCHES,
    PAIR_FIELDS,
    ROW_FIELDS,
    TARGETS,
    Inputs,
)
from agora.tokenize.walls import GRID
from agora.world.kinds import PHASES, Animation, Kind
from agora.world.motion import BRANCHES, DIRECTIONS
from agora.world.state import NOBODY, Flight
from agora.world.terrain import CELL


@dataclass(frozen=True, kw_only=True)
class SimulationConfig:
    width: int = 96
    """Features per character or projectile."""
    depth: int = 2
    heads: int = 4
    hidden: int = 192
    pair_width: int = 64
    """Features per pair of neighbours."""
    batch: int = 48
    """Ticks per step."""
    rate: float = 4e-3

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")


SMALL = SimulationConfig()
BASE = SimulationConfig(
    width=256, depth=5, heads=8, hidden=840, pair_width=96, batch=32, rate=1.5e-3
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
_MOMENT_WIDTH = 12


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


def feed_forward(width: int, hidden: int) -> nn.Module:
    layers = nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
    return nn.Sequential(*layers)


class Block(nn.Module):
    """A transformer layer on packed rows, which are padded for attention alone."""

    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.project = nn.Linear(config.width, 3 * config.width)
        self.mix = nn.Linear(config.width, config.width)
        self.feed_forward = feed_forward(config.width, config.hidden)

    def forward(self, rows_ND: Tensor, seats_N: Tensor, present_BL: Tensor) -> Tensor:
        packed = self.project(self.norm(rows_ND))
        padded = packed.new_zeros(present_BL.numel(), packed.shape[1]).index_copy(
            0, seats_N, packed
        )
        query, key, value = rearrange(
            padded, "(b l) (three h d) -> three b h l d", b=len(present_BL), three=3, h=self.heads
        )
        attended = F.scaled_dot_product_attention(query, key, value, present_BL[:, None, None])
        attended = rearrange(attended, "b h l d -> (b l) (h d)").index_select(0, seats_N)
        rows_ND = rows_ND + self.mix(attended)
        return rows_ND + self.feed_forward(rows_ND)


class Prediction(NamedTuple):
    logits: dict[str, Tensor]
    """By target. Class 0 of `source` is nobody, and class k the row's kth pair."""
    pairs: Tensor
    first_pair: Tensor


class Simulation(nn.Module):
    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        width, pair_width = config.width, config.pair_width
        self.rows = FieldEncoder(ROW_FIELDS, width, CURRENT_FIELDS)
        self.moments = nn.Embedding(len(Kind) * len(Animation) * PHASES, _MOMENT_WIDTH)
        self.surroundings = nn.Linear(GRID * GRID + _MOMENT_WIDTH, width)
        self.prepare = feed_forward(width, config.hidden)
        self.pairs = FieldEncoder(PAIR_FIELDS, pair_width, len(PAIR_FIELDS))
        self.ends = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * pair_width))
        self.relate = feed_forward(pair_width, 2 * pair_width)
        self.summarise = nn.Linear(pair_width, width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))
        self.classes = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, sum(_CLASSES.values())))
        self.judge = feed_forward(pair_width, pair_width)
        self.source = nn.Linear(pair_width, 1)
        self.damage = nn.Linear(pair_width, DAMAGES)
        nn.init.zeros_(self.moments.weight)

    def forward(self, given: Inputs) -> Prediction:
        device = self.source.weight.device
        fields, walls, places, pairs, links = (torch.from_numpy(x).to(device) for x in given)
        fields, (own_E, other_E) = fields.long(), links.T.contiguous()

        moment_N = fields[:, _KIND] * len(Animation) + fields[:, _ANIMATION]
        moment_N = moment_N * PHASES + fields[:, _PHASE].clamp(0, PHASES - 1)
        near = torch.cat([walls.flatten(1) / CELL - 0.5, 8 * self.moments(moment_N)], dim=1)
        rows_ND = self.rows(fields) + self.surroundings(near)
        rows_ND = rows_ND + self.prepare(rows_ND)

        as_own, as_other = self.ends(rows_ND).chunk(2, dim=1)
        pairs_ED = self.pairs(pairs.long()) + as_own.index_select(0, own_E)
        pairs_ED = pairs_ED + as_other.index_select(0, other_E)
        pairs_ED = pairs_ED + self.relate(pairs_ED)
        pooled = pairs_ED.new_zeros(len(fields), pairs_ED.shape[1])
        rows_ND = rows_ND + self.summarise(pooled.index_add(0, own_E, F.relu(pairs_ED - 1)))

        worlds, length = int(given.places[-1, 0]) + 1, int(given.places[:, 2].max()) + 1
        seats_N = places[:, 0] * length + places[:, 2]
        present = torch.zeros(worlds * length, dtype=torch.bool, device=device)
        present_BL = present.index_fill(0, seats_N, True).view(worlds, length)
        for block in self.blocks:
            rows_ND = block(rows_ND, seats_N, present_BL)
        parts = self.classes(rows_ND).float().split(list(_CLASSES.values()), dim=1)

        pairs_ED = pairs_ED + self.judge(pairs_ED)
        first_N = torch.searchsorted(own_E, torch.arange(len(fields), device=device))
        rank_E = torch.arange(len(own_E), device=device) - first_N[own_E] + 1
        most = int(np.bincount(given.links[:, 0], minlength=1).max())
        sources = torch.full((len(fields), most + 1), -torch.inf, device=device)
        sources[:, 0] = 0
        sources[own_E, rank_E] = self.source(pairs_ED)[:, 0].float()
        logits = dict(zip(_CLASSES, parts, strict=True)) | {"source": sources}
        return Prediction(logits, pairs_ED, first_N)

    @torch.inference_mode()
    def choose(self, given: Inputs) -> np.ndarray:
        """The likeliest outcome for each row, laid out like `tokenize.simulation.targets`."""
        if not len(given.rows):
            return np.zeros((0, len(TARGETS)), np.int64)
        return self._likeliest(self(given))

    @torch.inference_mode()
    def choose_and_rate(self, given: Inputs, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`choose`, and from the same pass the probability of each row's true targets, (N,)."""
        prediction = self(given)
        logs_N = torch.zeros(len(true), device=prediction.pairs.device)
        for name, (logits, wanted) in self.questions(prediction, true).items():
            rows = torch.from_numpy(true[:, -1] >= 0) if name == "damage" else slice(None)
            logs_N[rows] -= F.cross_entropy(logits, wanted, ignore_index=IGNORED, reduction="none")
        return self._likeliest(prediction), logs_N.exp().cpu().numpy()

    def questions(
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


class SimulationLearner(Learner):
    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        self.config = config
        self.network = Simulation(config)
        self.average = copy.deepcopy(self.network).requires_grad_(False)

    def loss(self, batch: tuple[Inputs, np.ndarray]) -> tuple[Tensor, Metrics]:
        network = self.network if self.training else self.average
        questions = network.questions(network(batch[0]), batch[1])
        losses = [
            F.cross_entropy(logits, wanted, ignore_index=IGNORED, reduction="sum")
            for logits, wanted in questions.values()
        ]
        metrics: Metrics = {}
        if not self.training:
            for name, (logits, wanted) in questions.items():
                wrong = (logits.argmax(dim=1) != wanted) & (wanted != IGNORED)
                metrics[f"{name}_error"] = wrong.sum() / (wanted != IGNORED).sum().clamp(1)
        return torch.stack(losses).sum() / len(batch[1]), metrics

    def optimizer(self) -> torch.optim.Optimizer:
        return AveragingAdamW(self.network, self.average, self.config.rate, 100, 1000)

    def export(self) -> dict[str, Tensor]:
        return self.average.state_dict()
