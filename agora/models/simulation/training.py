"""The simulation model's batches, loss and presets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from agora.models.learner import EmaMuon, Metrics, NetworkLearner, Recipe
from agora.models.loader import PooledLoader
from agora.models.simulation.inference import WorldServer
from agora.models.simulation.network import BASE, PLAIN, SMALL, Simulation, SimulationConfig
from agora.store.episode import Episode
from agora.tokenize.simulation import IGNORED, Inputs, targets
from agora.world.kinds import Animation, Kind
from agora.world.motion import Branch
from agora.world.records import Records, stack
from agora.world.state import CHARACTERS, OUTCOME, STATE
from agora.world.terrain import CELL, SIZE, STOPS_BODIES
from agora.world.trajectory import Trajectory

BLOCKS_PER_POOL = 40
PICTURE_TICKS = 90
PICTURE_SCALE = 12


class SimulationLoader(PooledLoader):
    """Ticks, with the eventful ones drawn more often."""

    reads_tokens = True
    steps_per_pool = 128
    validation_steps = 48

    def pool(self, positions: Sequence[int], steps: int, random: np.random.Generator) -> list[Any]:
        chosen = random.choice(positions, min(BLOCKS_PER_POOL, len(positions)), replace=False)
        blocks = [_some_block(self.data[int(position)], random) for position in chosen]
        ticks = [(b.entities[:-1, :CHARACTERS], b.outcomes["characters"]) for b in blocks]
        weights = np.concatenate([sampling_weights(*pair) for pair in ticks])
        picks = random.choice(len(weights), steps * self.config.batch, p=weights / weights.sum())
        states, outcomes = np.empty(len(picks), STATE), np.empty(len(picks), OUTCOME)
        for block in blocks:
            mine = np.flatnonzero((picks >= 0) & (picks < block.ticks))
            states[mine], outcomes[mine] = block.states(picks[mine]), block.outcomes[picks[mine]]
            picks -= block.ticks
        batches = []
        for some, results in zip(np.split(states, steps), np.split(outcomes, steps), strict=True):
            given = self.config.inputs(some, np.ascontiguousarray(results["actions"]))
            batches.append((given, targets(given, results)))
        return batches

    def picture(self, learner: NetworkLearner) -> np.ndarray:
        """From above: the true paths in green, and over them the model's, in red."""
        truth = next(self.data[self.splits["val"][0]].trajectories())
        ticks, world = min(truth.ticks, PICTURE_TICKS), WorldServer(learner.ema)
        states, guess = stack([truth.start]), truth.entities[: ticks + 1, :CHARACTERS].copy()
        for tick in range(ticks):
            world.step_all(states, truth.actions[tick : tick + 1])
            guess[tick + 1] = states["characters"][0]
        floor = np.where(truth.start.map.solid & STOPS_BODIES, 60, 235).astype(np.uint8)
        image = Image.fromarray(floor).convert("RGB")
        image = image.resize((SIZE * PICTURE_SCALE,) * 2, Image.Resampling.NEAREST)
        for entities, colour, width in ((truth.entities, "#3b5", 5), (guess, "#d11", 1)):
            for body in entities[: ticks + 1, :CHARACTERS].T:
                path = np.stack([body.x, body.y], axis=1)[body.health > 0] * (PICTURE_SCALE / CELL)
                ImageDraw.Draw(image).line(path.ravel().tolist(), colour, width)
        return np.asarray(image)


def _some_block(episode: Episode, random: np.random.Generator) -> Trajectory:
    return next(episode.trajectories(start=int(random.integers(episode.ticks)) + 1))


def sampling_weights(characters: Records, results: Records) -> np.ndarray:
    """How often to draw each tick. Outcomes are exact, so weights change no right answer."""
    before, results = np.asarray(characters), np.asarray(results)
    striking = (before["animation"] == Animation.ATTACK) | (before["animation"] == Animation.CAST)
    rare = 1 + 3 * (before["kind"] == Kind.BOSS) + 2 * (before["animation"] == Animation.CAST)
    changes = results["animation"] != before["animation"]
    weight = 3.0 * (results["damage"] != 0) + 0.1 * striking * rare + 0.3 * changes * rare
    weight += 2.0 * (results["branch"] >= Branch.DASH) + 4.0 * (
        results["branch"] >= Branch.PUSHED_0
    )
    return 1 + weight.sum(axis=1)


class SimulationLearner(NetworkLearner):
    def __init__(self, config: SimulationConfig) -> None:
        super().__init__(config, Simulation(config))

    def optimizer(self) -> torch.optim.Optimizer:
        return EmaMuon(self) if self.config.muon else super().optimizer()

    def loss(self, batch: tuple[Inputs, np.ndarray]) -> tuple[Tensor, Metrics]:
        heads = self.active.logits_and_targets(self.active(batch[0]), batch[1])
        losses = [
            F.cross_entropy(logits, wanted, ignore_index=IGNORED, reduction="sum")
            for logits, wanted in heads.values()
        ]
        metrics: Metrics = {}
        if not self.training:
            for name, (logits, wanted) in heads.items():
                wrong = (logits.argmax(dim=1) != wanted) & (wanted != IGNORED)
                metrics[f"{name}_error"] = wrong.sum() / (wanted != IGNORED).sum().clamp(1)
        return torch.stack(losses).sum() / len(batch[1]), metrics


PRESETS = {
    "small": Recipe(SMALL, SimulationLearner, SimulationLoader),
    "base": Recipe(BASE, SimulationLearner, SimulationLoader),
    "plain": Recipe(PLAIN, SimulationLearner, SimulationLoader),
}
