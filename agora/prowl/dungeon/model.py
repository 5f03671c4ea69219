"""The simulation model as a `Model`, and the discrepancy between two states of the game."""

from dataclasses import replace

import numpy as np
import torch

from agora.base.documents import Json
from agora.base.kernel import kernel
from agora.models.simulation.inference import WorldServer
from agora.models.simulation.network import Simulation, SimulationConfig
from agora.models.simulation.training import SimulationLearner, sampling_weights
from agora.prowl.loops.protocols import Steps
from agora.prowl.loops.rollouts import join
from agora.prowl.loops.tuning import Tuning
from agora.runtime.old_names import current_tensors
from agora.runtime.runs import WEIGHTS, Place, claim_run, read_run, save_arrays
from agora.store.files.folders import Folder
from agora.tokenize.simulation import Inputs, outcomes, targets
from agora.world.records import Records
from agora.world.state import CHARACTERS
from agora.world.worlds import apply_all

LR_SCALE, WARMUP, PLATEAU = 0.25, 20, 100
"""Fine-tuning scales the preset's learning rate, and decays it after the plateau."""


class TunableSimulation(WorldServer):
    """A copy of a run's model. It plays with the EMA of the weights that are being trained."""

    def __init__(self, run: Place) -> None:
        saved = read_run(run, "sim")
        self.config, self.digest = saved.config, saved.digest
        weights = saved.network(SimulationConfig, Simulation).state_dict()
        with torch.random.fork_rng([]):
            config = SimulationConfig(**self.config["model"] | {"muon": False})
            learner = self._learner = SimulationLearner(config)
        learner.network.load_state_dict(weights)
        learner.ema.load_state_dict(weights)
        learner.config = replace(
            learner.config, learning_rate=LR_SCALE * learner.config.learning_rate
        )
        learner.warmup, learner.plateau = WARMUP, PLATEAU
        self._tuning = Tuning(learner)
        super().__init__(learner.ema)

    def fit(self, steps: Steps) -> float:
        given = self.model.config.inputs(steps.states, steps.actions)
        loss, _ = self._learner.loss((given, targets(given, steps.outcomes)))
        return self._tuning.descend(loss)

    def interest(self, steps: Steps) -> np.ndarray:
        """As in `agora train sim`."""
        return sampling_weights(steps.states["characters"], steps.outcomes["characters"])

    def judge(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The reward is the chance that the model gives to any outcome but the true one."""
        given, after = self.model.config.inputs(steps.states, steps.actions), join([steps.states])
        chosen, probabilities = self.model.choose_and_score(given, targets(given, steps.outcomes))
        apply_all(after, outcomes(given, chosen, steps.actions))
        return after, _blame(steps.states, given, 1 - probabilities)

    def state(self) -> Json:
        return self._tuning.state()

    def load(self, state: Json) -> None:
        self._tuning.load(state | {"weights": current_tensors(self.config, state["weights"])})

    def save_run(self, folder: Folder, steps: int) -> None:
        """An ordinary run's folder, for whatever takes `--sim`."""
        run = claim_run(folder, self.config | {"fine_tuned_from": self.digest})
        save_arrays(run / WEIGHTS, self._tuning.export(), {"steps": steps})


def wrong_characters(predicted: Records, true: Records) -> np.ndarray:
    """1 where a character's place, facing, animation, health or projectiles differ, and else 0.

    Empty slots and corpses that the model is right about are left out.
    """
    errors = np.empty((len(true), CHARACTERS), np.float32)
    _compare(predicted, true, errors)
    return errors


def _blame(states: Records, given: Inputs, errors: np.ndarray) -> np.ndarray:
    """Credit assignment: share each token's error probability among characters.

    Half goes to a character's neighbours, since a hit or a collision takes two. (N, CHARACTERS).
    """
    worlds, slots = given.places[:, 0], given.places[:, 1]
    shots = slots >= CHARACTERS
    owners = slots.copy()
    owners[shots] = states["projectiles"]["owner"][worlds[shots], slots[shots] - CHARACTERS]
    own, other = given.links.T
    alive = states["characters"]["health"][worlds, owners] > 0
    near = (own != other) & ~shots[own] & alive[other]
    own, other = own[near], other[near]
    neighbours = np.bincount(own, minlength=len(errors))
    kept = np.where(neighbours, errors / 2, errors)
    blamed = kept + np.bincount(other, (kept / np.maximum(neighbours, 1))[own], len(errors))
    totals = np.bincount(worlds * CHARACTERS + owners, blamed, len(states) * CHARACTERS)
    return totals.reshape(-1, CHARACTERS).astype(np.float32)


@kernel
def _compare(predicted: Records, true: Records, out: np.ndarray) -> None:
    for world in range(len(true)):
        for slot in range(CHARACTERS):
            guess, truth = predicted[world].characters[slot], true[world].characters[slot]
            same = guess.x == truth.x and guess.y == truth.y and guess.health == truth.health
            same = same and guess.facing == truth.facing and guess.animation == truth.animation
            same = same and _shots(predicted[world], slot) == _shots(true[world], slot)
            out[world, slot] = 1 if not same else 0 if truth.health > 0 else np.nan


@kernel
def _shots(state: Records, slot: int) -> int:
    """A checksum of a character's projectiles that ignores which slots they are in."""
    total = 0
    for shot in state.projectiles:
        if shot.kind and shot.owner == slot:
            total += ((int(shot.kind) * 16 + shot.facing) * 65_536 + shot.x) * 65_536 + shot.y
    return total
