"""The causal network's loss, and its optimiser."""

import torch
import torch.nn.functional as F
from torch import Tensor

from agora.models.flow import OWN_NOISE, SAMPLING_STEPS
from agora.models.flow.causal.batches import CausalBatch
from agora.models.flow.causal.inverse import action_errors
from agora.models.flow.causal.network import CausalNetwork, Context, Denoised, context_of
from agora.models.flow.causal.odometry import recall_error
from agora.models.flow.causal.optical_flow import estimated_flow, warped, windowed
from agora.models.flow.causal.sketch import TileTable
from agora.models.flow.config import STACKED, FlowConfig
from agora.models.learner import EmaMuon, Metrics, NetworkLearner
from agora.models.precision import in_float32

FROM_NOISE, LATEST = 0.4, 0.9
"""That share of frames is trained at time 0, which decides the most, and the rest up to LATEST."""
STILL_START = 0.15
"""Of clips that begin with one frame repeated, as play from a picture does."""
BLURRED = 0.4
"""Of clips whose context is blurred, as a rollout's frames come to be."""
TINT = 0.4
"""Times a frame's noise level: noise on its colours as a whole, which also drift."""
GUESS_WEIGHT, FLOW_WEIGHT, OUTCOME_WEIGHT, RECALL_WEIGHT = 0.5, 0.05, 0.02, 0.05
DRAWN_EVERY = 4
"""With inverse dynamics, one clip in this many is drawn. To guess actions costs far less."""


class CausalLearner(NetworkLearner):
    has_blocks = cpu_bfloat16 = True

    def __init__(self, config: FlowConfig) -> None:
        super().__init__(config, CausalNetwork(config))
        self.unshardable = "own_rollouts" if config.own_rollouts else None
        if config.exemplars:
            del self.network.exemplars  # Only play reads them, so a checkpoint needs one copy.

    def optimizer(self) -> torch.optim.Optimizer:
        return TableMuon(self)

    def loss(self, batch: CausalBatch) -> tuple[Tensor, Metrics]:
        """Diffusion forcing (arXiv 2407.01392): every frame has a noise level of its own."""
        config, whole = self.config, batch.on(self.network.device)
        drawn = -(-len(whole.frames) // (DRAWN_EVERY if config.inverse_dynamics else 1))
        batch = whole._replace(frames=whole.frames[:drawn], outcomes=whole.outcomes[:drawn])
        clean, real_BVT = batch.frames[:, :, STACKED:], batch.outcomes[..., 0] >= 0
        time = torch.rand_like(clean[:, :1, :, :1, :1, :1])  # Views are sampled in step.
        time = (LATEST * (time - FROM_NOISE) / (1 - FROM_NOISE)).clamp(min=0)
        noisy = torch.lerp(config.noise_scale * torch.randn_like(clean), clean, time)
        time_BVT = time.flatten(2).expand(clean.shape[:3])
        found = self.active(context := self.augmented(whole), noisy, time_BVT)

        def mean(values_BVT: Tensor) -> Tensor:
            return (values_BVT * real_BVT).sum() / real_BVT.sum()

        errors, missed = ((x - clean).square().flatten(3).mean(3) for x in found[:2])
        # The root of each frame's error, or the few that cannot be foreseen would drown the rest.
        loss = mean((errors + 1e-5).sqrt() + GUESS_WEIGHT * (missed + 1e-5).sqrt())
        metrics: Metrics = {"psnr": 10 * torch.log10(4 / mean(errors.detach()))}
        if config.reads == "actions":
            surprise = mean(self._outcome_error(found, batch))
            metrics["outcome_loss"] = surprise.detach()
            loss = loss + OUTCOME_WEIGHT * surprise
            loss = loss + FLOW_WEIGHT * mean(self._flow_error(found, batch.frames))
        if found.nearness is not None:
            seen = batch.frames[:, :, STACKED - 1 :].flatten(0, 1)
            recall = recall_error(found.nearness, seen).view_as(real_BVT)
            loss = loss + RECALL_WEIGHT * mean(recall)
        if config.inverse_dynamics:
            inverse, cloning = self._action_errors(found, whole, context)
            metrics |= {"inverse_loss": inverse.detach(), "cloning_loss": cloning.detach()}
            loss = loss + config.inverse_dynamics * (inverse + cloning)
        return loss, metrics

    def _outcome_error(self, found: Denoised, batch: CausalBatch) -> Tensor:
        """Only the first game is played, so only its rewards and ends are learned."""
        agents = self.config.agents
        ends, paid = batch.outcomes.clamp(min=0).split([1, agents], dim=-1)
        logits = found.outcome[..., 1:].unflatten(-1, (agents, -1)).movedim(-1, 1)
        surprise = F.cross_entropy(logits, paid, reduction="none").mean(-1)
        surprise += F.binary_cross_entropy_with_logits(
            found.outcome[..., 0], ends[..., 0].float(), reduction="none"
        )
        return surprise * (batch.game == 0)

    def _action_errors(
        self, found: Denoised, batch: CausalBatch, context: Context
    ) -> tuple[Tensor, Tensor]:
        assert found.actions is not None
        assert isinstance(batch.inputs, Tensor) and isinstance(context.inputs, Tensor)
        real_BVT = batch.outcomes[:, :, :-1, 0] >= 0
        true, shown = (
            self.network.encoded_actions(x[:, :, -1 - real_BVT.shape[2] : -1], batch.game)
            for x in (batch.inputs, context.inputs)
        )
        inverse, cloning = action_errors(found.actions, true, shown)
        return (inverse * real_BVT).mean(), (cloning * real_BVT).mean()

    def _flow_error(self, found: Denoised, frames: Tensor) -> Tensor:
        """From an estimate, which shows the way to a shift too far for the pixels' gradient.

        The estimate is rough, so it counts only where it explains the frame better.
        """
        before, after = frames[:, :, STACKED - 1 : -1], frames[:, :, STACKED:]
        shape, flow = before.shape[:3], found.flow
        assert flow is not None
        with in_float32(frames), torch.no_grad():
            before, after = (self.network.padded(x.flatten(0, 2)) for x in (before, after))
            seen = estimated_flow(before, after)
            before, after = (F.avg_pool2d(x.mean(1, keepdim=True), 2) for x in (before, after))
            own, other = (
                windowed((warped(before, x / 2, "bilinear") - after).square()) for x in (flow, seen)
            )
            weights = F.interpolate((1 - other / (own + 1e-7)).clamp(min=0), flow.shape[-2:])
        errors = weights * F.smooth_l1_loss(flow, seen, reduction="none")
        return errors.flatten(1).mean(1).view(shape)

    def augmented(self, batch: CausalBatch) -> Context:
        """Noise augmentation (GameNGen, arXiv 2408.14837), whose level is an input, and blur."""
        config, past, inputs = self.config, batch.frames[:, :, :-1], batch.inputs
        dropping, hiding, stilling, blurring = torch.rand(4, len(past), 1, 1, device=past.device)
        noise_BVT = config.history_noise * torch.rand_like(past[..., 0, 0, 0]) ** 3
        if isinstance(inputs, Tensor):
            first = torch.where(
                _each_pixel(stilling < STILL_START), past[:, :, 1:2], past[:, :, :1]
            )
            past = torch.cat([first, past[:, :, 1:]], dim=2)
            if batch.own_frames:
                return self._own_rollout(past, inputs, batch.game)
            past = past.lerp(
                _blurred(past), _each_pixel((1 - blurring / BLURRED).clamp(min=0) ** 2)
            )
            hidden = (hiding < config.action_dropout).view(-1, *[1] * (inputs.ndim - 1))
            inputs = inputs.masked_fill(hidden, torch.nan)
        noise = torch.randn_like(past) + TINT * torch.randn_like(past[..., :1, :1])
        past = past + _each_pixel(noise_BVT) * noise
        return context_of(
            past, noise_BVT.masked_fill(dropping < config.history_dropout, -1), inputs, batch.game
        )

    @torch.no_grad()
    def _own_rollout(self, past: Tensor, actions: Tensor, game: int) -> Context:
        """As in play. The true frames are still the targets, so it learns to undo its drift."""
        frames, cache = past.clone(), self.ema.empty_cache(*past.shape[:2])
        noise_BVT = torch.full_like(past[..., 0, 0, 0], OWN_NOISE)
        for step in range(steps := past.shape[2] - STACKED):
            before = slice(step, step + STACKED)
            done = actions[:, :, : step - steps]
            context = context_of(frames[:, :, before], noise_BVT[:, :, before], done, game)
            noise = torch.randn_like(past[:, :, :1])
            found, cache = self.ema.sample(context, cache, noise, SAMPLING_STEPS)
            frames[:, :, step + STACKED] = found.frames[:, :, 0]
        return context_of(frames, noise_BVT, actions, game)


class TableMuon(EmaMuon):
    """Muon and AdamW for the network, and each table of tiles by its own rule."""

    def __init__(self, learner: CausalLearner) -> None:
        super().__init__(learner)
        tables = (
            [x for x in network.modules() if isinstance(x, TileTable)]
            for network in (learner.network, learner.ema)
        )
        self._tables = list(zip(*tables, strict=True))
        own = {id(weight) for table, _ in self._tables for weight in table.parameters()}
        dense = [
            pair for pair in zip(self._weights, self._ema, strict=True) if id(pair[0]) not in own
        ]
        self._weights, self._ema = map(list, zip(*dense, strict=True))

    def _update(self) -> None:
        for table, copy in self._tables:
            state = self.state[table.rows]
            if "squares" not in state:
                state["squares"] = torch.zeros_like(table.rows)
            state["step"] = torch.tensor(float(self._steps))
            table.descend(state["squares"], copy)
        super()._update()


def _each_pixel(values_BVT: Tensor) -> Tensor:
    return values_BVT[..., None, None, None]


def _blurred(frames: Tensor) -> Tensor:
    x = F.pad(frames.flatten(0, 2), (1, 1, 1, 1), "replicate")
    x = x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]
    return ((x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :]) / 16).view_as(frames)
