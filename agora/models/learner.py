"""What a model gives the training loop."""

import collections
import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from agora.base.documents import Json
from agora.models.loader import Loader
from agora.models.saved import SavedRun
from agora.store.collection import Data

Metrics: TypeAlias = dict[str, Tensor | float]


class Recipe(NamedTuple):
    """A preset."""

    config: Any
    """A frozen dataclass with a `batch`, which the run stores as JSON."""
    learner: type["Learner"]
    loader: type[Loader]
    with_backbone: Callable[[Any, SavedRun, bool], tuple[Any, dict[str, Tensor]]] | None = None
    """For a model that needs `--backbone`: from its config, that run and whether its weights are
    to be used, to a new config and the part of the learner's `state_dict` to start with."""
    suited: Callable[[Any, Data, Json], Any] | None = None
    """Its defaults for a dataset, given the user's settings, which are applied afterwards."""
    variant: Callable[[Any], "Recipe | None"] | None = None
    """Another learner and loader, for the configs that need them."""
    mixture: Any = None
    """For several datasets: a loader class that takes `MixturePart`s in place of data."""


class Learner(nn.Module, ABC):
    """A model in training. Its `state_dict` and its optimiser's are all that resuming needs."""

    cpu_only = False
    cpu_bfloat16 = False
    """It trains faster in bfloat16 on a CPU that has that."""
    has_gradients = True
    """It learns through autograd, so batches can be accumulated and ranks averaged."""
    has_blocks = False
    """Its `network` and `ema` have `blocks` of fixed shapes, to shard, compile and recompute."""
    unshardable: str | None = None
    """Why its ranks may run different blocks in one step, which would leave FSDP waiting."""
    resumes_from_export = False
    """It loses little if it goes on from its exported weights, when the checkpoint is gone."""
    foreign = False
    """It holds a user's module, which may tie weights, skip some, or fail on the meta device."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def loss(self, batch: Any) -> tuple[Tensor, Metrics]: ...

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer:
        """Its schedule must not depend on the budget, so that a run can be extended."""

    @abstractmethod
    def export(self) -> dict[str, Tensor]:
        """The weights that playing needs."""

    def start_from(self, weights: dict[str, np.ndarray]) -> list[str]:
        """Take what another run exported, where name and shape fit. Returns the names left out."""
        own = self.export()
        fitting = [n for n in own if n in weights and weights[n].shape == own[n].shape]
        for name in fitting:
            own[name].copy_(torch.from_numpy(weights[name]))
        return [name for name in own if name not in fitting]

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters() if weight.requires_grad)


class NetworkLearner(Learner):
    """Trains one network at `config.learning_rate`, and validates and exports its EMA."""

    warmup, plateau = 100, 1000
    """The steps at which the learning rate reaches its peak, and starts to decay."""
    weight_decay = 0.02

    def __init__(self, config: Any, network: nn.Module) -> None:
        super().__init__(config)
        self.network: Any = network
        self.ema: Any = copy.deepcopy(network).requires_grad_(False)

    @property
    def active(self) -> Any:
        """The network for `loss` to use."""
        return self.network if self.training else self.ema

    def optimizer(self) -> torch.optim.Optimizer:
        return EmaAdamW(self)

    def start_from(self, weights: dict[str, np.ndarray]) -> list[str]:
        fresh = super().start_from(weights)
        self.network.load_state_dict(self.ema.state_dict(), strict=False)
        return fresh

    def export(self) -> dict[str, Tensor]:
        return self.ema.state_dict()


class EmaAdamW(torch.optim.AdamW):
    """AdamW (arXiv 1711.05101) with clipped gradients, linear warm-up and 1/sqrt(step) decay.

    The learner's `ema` is an exponential moving average over about the last twentieth of the run
    so far. It takes the place of a final decay, so a run can be stopped or extended at any step.
    """

    def __init__(self, learner: NetworkLearner) -> None:
        self._learner = learner
        self._weights: list[Tensor] = list(learner.network.parameters())
        self._ema: list[Tensor] = list(learner.ema.parameters())
        self._steps = 0  # AdamW's own count lies on the GPU, and reading it would wait
        rate, decay = learner.config.learning_rate, learner.weight_decay
        super().__init__(self._weights, rate, (0.9, 0.98), weight_decay=decay, fused=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._steps = max((int(moments["step"]) for moments in self.state.values()), default=0)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        self._steps = step = self._steps + 1
        learner = self._learner
        lr_scale = min(step / learner.warmup, 1, math.sqrt(learner.plateau / step))
        self.param_groups[0]["lr"] = learner.config.learning_rate * lr_scale
        nn.utils.clip_grad_norm_(self._weights, 0.5, foreach=True)
        self._update()
        torch._foreach_lerp_(self._ema, self._weights, 1 / (1 + step / 20))
        if learner.foreign:  # such as a batch norm's statistics
            for target, source in zip(
                learner.ema.buffers(), learner.network.buffers(), strict=True
            ):
                target.copy_(source)

    def _update(self) -> None:
        super().step()


class EmaMuon(EmaAdamW):
    """The same, but the linear layers' momentum is orthogonalised: Muon (Jordan et al. 2024).

    Updates are scaled to the size of AdamW's (arXiv 2502.16982), so one learning rate serves both.
    """

    def __init__(self, learner: NetworkLearner) -> None:
        super().__init__(learner)
        layers = [x.weight for x in learner.network.modules() if isinstance(x, nn.Linear)]
        self._matrices = collections.defaultdict[tuple[int, ...], list[Tensor]](list)
        """By their sorted shape: those of one shape are updated as one batch."""
        for weight in layers:
            if min(weight.shape) >= 32:
                self._matrices[tuple(sorted(weight.shape))].append(weight)

    def _update(self) -> None:
        rate, decay = self.param_groups[0]["lr"], self._learner.weight_decay
        for (_, longer), weights in self._matrices.items():
            updates = _orthogonalised(torch.stack([_wide(self._nesterov(x)) for x in weights]))
            for weight, update in zip(weights, updates, strict=True):
                update = _like(update.T if len(weight) > weight.shape[1] else update, weight)
                weight.mul_(1 - rate * decay).add_(update, alpha=-0.2 * rate * longer**0.5)
        super()._update()

    def _nesterov(self, weight: Tensor) -> Tensor:
        """Takes the gradient away, so that AdamW leaves this weight alone."""
        gradient, weight.grad, state = weight.grad, None, self.state[weight]
        assert gradient is not None
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(weight)
        state["step"] = torch.tensor(float(self._steps))
        gradient.lerp_(state["momentum"].lerp_(gradient, 0.05), 0.95)
        gradient = gradient.full_tensor() if hasattr(gradient, "full_tensor") else gradient
        gradient /= gradient.norm() + 1e-12
        faster = gradient.is_cuda or (max(weight.shape) > 128 and cpu_has_bfloat16())
        return gradient.bfloat16() if faster else gradient


def _like(whole: Tensor, weight: Any) -> Tensor:
    """Sharded as the weight is, if it is."""
    if not hasattr(weight, "placements"):
        return whole
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def _orthogonalised(x: Tensor) -> Tensor:
    """Roughly, by five Newton-Schulz iterations on a batch of wide matrices of norm 1."""
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Natively. Emulated, it is tens of times slower than float32."""
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
