"""PPO as a `Learner`: of a team, or of an explorer that is held near another policy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agora.errors import AgoraError
from agora.prowl.distributions import Choices, Gaussian
from agora.prowl.loops.config import KL_WEIGHT
from agora.prowl.loops.protocols import Experience
from agora.prowl.ppo import PPO, PPOConfig, Rollout

SETTINGS = PPOConfig(
    actor=(64, 64), learning_rate=3e-3, discount=0.95, trace=0.8, epochs=3, batch=512
)
MOST_KL_WEIGHT = 1000


class PPOLearner:
    """One small network for all agents. `choices` are the sizes of discrete heads, and
    `dimensions` the number of continuous actions: give one of the two."""

    def __init__(
        self,
        features: int,
        *,
        choices: Sequence[int] = (),
        dimensions: int = 0,
        seed: int = 0,
        settings: PPOConfig = SETTINGS,
    ) -> None:
        if bool(choices) == bool(dimensions):
            raise AgoraError("a PPOLearner takes either choices or dimensions")
        self._shape: dict[str, Any] = {"choices": choices, "dimensions": dimensions}
        self._features, self._seed = features, seed
        distribution = Choices(*choices) if choices else Gaussian(dimensions)
        self._ppo = PPO(features, distribution, settings, seed)
        self._ordinary: Callable[[Tensor], Tensor] | None = None
        self._kl_weight = 0.0

    def explorer(self, kl_weight: float = KL_WEIGHT) -> "PPOLearner":
        """A learner that begins as this policy, follows its changes, and pays for straying."""
        other = PPOLearner(
            self._features, **self._shape, seed=self._seed + 1, settings=self._ppo.config
        )
        return other.hold_near(self._ppo.actor, kl_weight)

    def hold_near(self, ordinary: Callable[[Tensor], Tensor], kl_weight: float) -> "PPOLearner":
        """Learn only a correction to another actor's outputs. A nat of KL costs `kl_weight`."""
        if not 0 <= kl_weight <= MOST_KL_WEIGHT:
            raise AgoraError(f"the KL weight must be from 0 to {MOST_KL_WEIGHT:,}, not {kl_weight}")
        self._ordinary, self._kl_weight = torch.no_grad()(ordinary), kl_weight
        usual = self._ordinary
        self._ppo.actor.register_forward_hook(lambda _, given, own: own + usual(given[0]))
        # A bonus for entropy would be a second reason to stray.
        self._ppo.config = replace(self._ppo.config, entropy=0.0)
        return self

    def act(self, observations: np.ndarray, random: np.random.Generator) -> np.ndarray:
        self._ppo.generator.manual_seed(int(random.integers(2**62)))
        return self._ppo.act(observations)

    def update(self, experience: Experience, random: np.random.Generator) -> dict[str, float]:
        ppo, rollout = self._ppo, self._rollout(experience)
        ppo.generator.manual_seed(int(random.integers(2**62)))
        if self._ordinary is not None and rollout.active.sum() > 1:
            # PPO divides advantages by their spread. So must the penalty, to stay in reward's unit.
            spread = float(ppo.advantages(rollout)[rollout.active].std())
            ppo.config = replace(ppo.config, divergence=self._kl_weight / (spread + 1e-8))
        return ppo.update(rollout, self._ordinary)

    def potential(self, experience: Experience) -> np.ndarray:
        """The mean positive advantage: by how much play turned out better than was expected."""
        surprises = self._ppo.advantages(self._rollout(experience)).clamp(min=0).numpy()
        return surprises.reshape(experience.acting.shape).mean(axis=(0, 2))

    def state(self) -> dict[str, np.ndarray]:
        return self._ppo.arrays()

    def load(self, state: dict[str, np.ndarray]) -> None:
        self._ppo.load(state)

    @torch.no_grad()
    def _rollout(self, experience: Experience) -> Rollout:
        ppo = self._ppo
        seen, choices, rewards, acting, continues = (
            torch.from_numpy(part).flatten(1, 2) for part in experience
        )
        seen, choices = seen.float(), choices.reshape(*acting.shape, -1)
        chosen = torch.zeros(acting.shape)
        chosen[acting] = ppo.distribution.score(ppo.actor(seen[:-1][acting]), choices[acting])[0]
        values = ppo.critic(seen)[..., 0]
        return Rollout(seen[:-1], acting, choices, chosen, rewards, acting & ~continues, values)
